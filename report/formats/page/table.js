// The tensors, to search and sort. Only a page of them is ever in the document.
import { layerName } from "./data.js";
import { byId, element, fill, linkButton, stackList, swatch } from "./dom.js";
import { colourOf, counted, sizeText } from "./words.js";

const PAGE_ROWS = 20;
const collator = new Intl.Collator("en", { numeric: true });

const elementsOf = (shape) =>
  (shape.match(/\d+/g) ?? []).reduce((all, size) => all * size, shape ? 1 : 0);

function sorted(groups, column, isDescending) {
  let keys = groups.map(column.number ?? column.text);
  if (!column.number) {
    const ranks = new Map([...new Set(keys)].sort(collator.compare).map((text, i) => [text, i]));
    keys = keys.map((text) => ranks.get(text));
  }
  const sign = isDescending ? -1 : 1;
  return d3
    .range(groups.length)
    .sort((a, b) => sign * (keys[a] - keys[b]))
    .map((i) => groups[i]);
}

function tensorRow(group, columns) {
  let opened = null;
  const opener = linkButton(null, group.site.place || "unknown");
  const row = element(
    "tr",
    { "data-bytes": group.bytes },
    columns
      .slice(0, -1)
      .map(({ title, text, style }) =>
        element(
          "td",
          { class: style ?? null },
          title === "Role" && swatch(colourOf(group.site.role)),
          text(group),
        ),
      ),
    element("td", {}, opener),
  );
  opener.setAttribute("aria-expanded", false);
  row.onclick = () => {
    opened?.remove();
    opened = opened
      ? null
      : element("tr", {}, element("td", { colspan: columns.length }, stackList(group.site.stack)));
    if (opened) row.after(opened);
    opener.setAttribute("aria-expanded", opened !== null);
  };
  return row;
}

// Gives a function that narrows the table to a branch of the icicle.
export function showTable(groups, hasModels) {
  const columns = [
    {
      title: "Size",
      style: "number",
      text: ({ bytes }) => sizeText(bytes),
      number: ({ bytes }) => bytes,
    },
    { title: "Count", style: "number", text: ({ count }) => count, number: ({ count }) => count },
    { title: "Role", style: "whole", text: ({ site }) => site.role },
    { title: "Layer", text: ({ site }) => layerName(site, hasModels) },
    {
      title: "Shape",
      style: "whole",
      text: ({ shape, site }) => shape || (site.kind === "tensor" ? "" : `${site.kind} block`),
      number: ({ shape }) => elementsOf(shape),
    },
    { title: "Type", style: "whole", text: ({ site }) => site.dtype ?? "" },
    { title: "Operator", text: ({ site }) => site.maker },
    { title: "Made at", text: ({ site }) => site.place },
  ];
  let order = { column: columns[0], isDescending: true };
  let all = sorted(groups, order.column, true);
  let found = [];
  let shown = 0;
  let branch = null;

  const siteWords = new Map();
  for (const { site } of groups) {
    if (siteWords.has(site)) continue;
    const words = [
      layerName(site, true),
      site.role,
      site.dtype,
      site.maker,
      site.place,
      site.stack.main?.name,
    ];
    siteWords.set(site, words.join(" ").toLowerCase());
  }

  const showMore = () => {
    const next = found.slice(shown, Math.max(PAGE_ROWS, Math.min(3 * shown, shown + 2000)));
    shown += next.length;
    byId("rows").append(...next.map((group) => tensorRow(group, columns)));
    byId("more").hidden = shown === found.length;
    fill("more", `Show more (${counted(found.length - shown, "row")} left)`);
  };
  const search = () => {
    const words = byId("search")
      .value.toLowerCase()
      .replace(/,\s+/g, ",")
      .split(/\s+/)
      .filter(Boolean);
    found = all.filter(
      ({ site, shape }) =>
        (!branch || branch.sites.has(site)) &&
        words.every((word) => siteWords.get(site).includes(word) || shape.includes(word)),
    );
    const [bytes, count] = [
      d3.sum(found, (group) => group.bytes),
      d3.sum(found, (group) => group.count),
    ];
    Object.assign(byId("matches").dataset, { bytes, count });
    fill(
      "matches",
      `${sizeText(bytes)} in ${counted(count, "allocation")}`,
      branch && ` under ${branch.name}`,
    );
    shown = 0;
    fill("rows");
    showMore();
  };
  const markOrder = () =>
    d3
      .selectAll("#titles th")
      .attr("aria-sort", (_, i) =>
        columns[i] !== order.column ? null : order.isDescending ? "descending" : "ascending",
      );
  const sortBy = (column) => {
    order = {
      column,
      isDescending: column === order.column ? !order.isDescending : "number" in column,
    };
    all = sorted(groups, column, order.isDescending);
    markOrder();
    search();
  };
  fill(
    "titles",
    columns.map((column) =>
      element(
        "th",
        { scope: "col", class: column.style ?? null },
        linkButton(() => sortBy(column), column.title),
      ),
    ),
  );
  markOrder();
  byId("search").oninput = search;
  byId("more").onclick = showMore;
  return (chosen) => {
    branch = chosen;
    search();
  };
}
