// The card as one bar, from the ledger.
import { byId, element, fill, swatch } from "./dom.js";
import { colourOf, ROLES, shareText, sizeText } from "./words.js";

// What was not measured has no part. They sum to the capacity.
function partsOf(report, { ledger, roles, remainder }) {
  const tensors = Object.entries(ROLES).map(([role, meaning]) => [
    role,
    role,
    roles[report.roles.indexOf(role)],
    colourOf(role),
    meaning,
  ]);
  const rest = [
    ["outside_pool", "outside the pool", "var(--outside)", "taken by libraries or CUDA code"],
    ["pool_unused", "idle pool", "var(--hatch)", "taken by the framework, but holding no tensor"],
    ["context", "context", "var(--context)", "what CUDA needs for any process"],
    ["other_processes", "other processes", "var(--ink)", "not this one"],
    [
      "unexplained",
      remainder,
      "radial-gradient(var(--context) 1px, var(--idle) 1.5px) 0 0 / 5px 5px",
      "the remainder",
    ],
    ["free", "free", "var(--panel)", ""],
  ].map(([key, name, colour, meaning]) => [key, name, ledger[key], colour, meaning]);
  return [...tensors, ...rest]
    .map(([key, name, bytes, colour, meaning]) => ({ key, name, bytes, colour, meaning }))
    .filter((part) => part.bytes);
}

// More than the capacity where the remainder is negative.
export const extentOf = (report, card) =>
  d3.sum(partsOf(report, card), (part) => Math.max(part.bytes, 0));

export function cardBar(report, card, extent, pixels = 0) {
  const LETTER = 8;
  const parts = partsOf(report, card).filter((part) => part.bytes > 0);
  const text = ({ name, bytes }) => `${name} ${sizeText(bytes)}`;
  const piece = (part) =>
    element(
      "span",
      {
        title: text(part),
        style: `width: ${(100 * part.bytes) / extent}%; background: ${part.colour}`,
      },
      (pixels * part.bytes) / extent > LETTER * (text(part).length + 1) &&
        element("span", { class: "tag" }, text(part)),
    );
  return element(
    "div",
    { class: "bar", role: "img", "aria-label": parts.map(text).join(", ") },
    parts.map(piece),
  );
}

export function showCard(report, moment) {
  const { card } = moment;
  const { capacity, limit } = card.ledger;
  const item = ({ key, name, bytes, colour, meaning }) =>
    element(
      "li",
      { "data-part": key, "data-bytes": bytes },
      swatch(colour),
      element("b", {}, `${name} ${sizeText(bytes)}`),
      capacity && ` ${shareText(bytes, capacity)} `,
      element("span", { class: "hint" }, meaning),
    );
  fill(
    "card-total",
    `${moment.device}, ${capacity === null ? "of unknown size" : sizeText(capacity)}`,
  );
  fill("card-bar", cardBar(report, card, extentOf(report, card), byId("card-bar").clientWidth));
  fill(
    "card-legend",
    partsOf(report, card)
      .sort((a, b) => b.bytes - a.bytes)
      .map(item),
  );
  fill(
    "card-notes",
    limit !== null && `The framework may use at most ${sizeText(limit)}. `,
    moment.notes.join(" "),
  );
}
