// Every process on one scale.
import { cardBar, extentOf } from "./card.js";
import { bullets, byId, element, fill, linkButton } from "./dom.js";
import { capitalised, sizeText } from "./words.js";

function trendLine(trend, extent) {
  const [width, height] = [110, 22];
  const x = d3.scaleLinear([0, trend.at(-1)?.[0] ?? 1], [0, width]);
  const y = d3.scaleLinear([0, extent], [height - 1, 1]);
  const svg = d3
    .create("svg")
    .attr("width", width)
    .attr("height", height)
    .attr("aria-hidden", true);
  svg
    .append("path")
    .attr("class", "trend")
    .attr("d", d3.line()(trend.map(([at, live]) => [x(at), y(live)])));
  return svg.node();
}

export function showRanks(report, choose) {
  const { processes } = report;
  byId("ranks-section").hidden = processes.length < 2;
  const extent = d3.max(processes, ({ card }) => card && extentOf(report, card));
  const row = (place) => {
    const { rank, name, host, card, trend, fate, hasFailed, detail } = processes[place];
    const label = rank === null ? name : `rank ${rank}`;
    const live = card && (card.ledger.tensors ?? 0) + card.ledger.outside_pool;
    return element(
      "div",
      {
        class: hasFailed ? "rank failed" : "rank",
        title: `${name} on ${host}`,
        "data-rank": rank,
        "data-bytes": live,
      },
      detail ? linkButton(() => choose(place), label) : element("span", {}, label),
      card ? cardBar(report, card, extent) : element("span", {}, "nothing was allocated"),
      element("span", { class: "number" }, card && sizeText(live)),
      trendLine(trend, extent),
      element("span", {}, fate),
    );
  };
  const rows = (places) =>
    element(
      "div",
      { class: "ranks" },
      [...places].sort((a, b) => processes[a].rank - processes[b].rank).map(row),
    );
  const inRuns = new Set(report.runs.flatMap((run) => run.members));
  fill(
    "ranks",
    report.runs.map((run) => [
      element("p", { class: "finding" }, `${capitalised(run.title)}.`),
      rows(run.members),
      bullets(run.facts),
    ]),
    rows(d3.range(processes.length).filter((place) => !inRuns.has(place))),
    element(
      "p",
      { class: "hint" },
      "Each bar is a card at its OOM, or else at its peak, in the colours above. Each line is its memory over time.",
      processes.some((process) => !process.detail) &&
        " To open a rank that is not a link, make the page with --rank N.",
    ),
  );
}
