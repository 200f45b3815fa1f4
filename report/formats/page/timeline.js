// Memory over time, by role.
import { samplesOf } from "./data.js";
import { byId, element, fill, swatch } from "./dom.js";
import { colourOf, ROLES, sizeText } from "./words.js";

const BANDS = [
  { key: "outside", name: "outside the pool", colour: "var(--outside)" },
  ...Object.keys(ROLES).map((role) => ({ key: role, name: role, colour: colourOf(role) })),
  { key: "idle", name: "idle pool", colour: "var(--idle)" },
];
const MOST_TEETH = 24;

const extreme = (samples, sign) =>
  samples.reduce((best, one) => (sign * one.live > sign * best.live ? one : best));

// Each holds whole steps, and enough samples to have both a high and a low one.
function stretchesOf(samples) {
  const LEAST = 4;
  const stretches = [[]];
  for (const sample of samples) {
    const last = stretches.at(-1);
    if (last.length >= LEAST && last.at(-1).step !== sample.step) stretches.push([sample]);
    else last.push(sample);
  }
  return stretches;
}

function drawAxes(svg, x, y, samples) {
  const [left, right] = x.range();
  const unit = 1024 ** Math.floor(Math.log2(y.domain()[1] / 2) / 10);
  const sizes = d3.ticks(0, y.domain()[1] / unit, 4).map((tick) => tick * unit);
  svg
    .append("g")
    .attr("transform", `translate(${left})`)
    .call(
      d3
        .axisLeft(y)
        .tickValues(sizes)
        .tickFormat(sizeText)
        .tickSize(left - right)
        .tickSizeOuter(0),
    );

  const ROOM = 64;
  const steps = new Map();
  let taken = -ROOM;
  samples.forEach(({ at, step }, i) => {
    if (step === 0 || step === samples[i - 1]?.step || x(at) - taken < ROOM) return;
    taken = x(at);
    steps.set(at, `step ${step}`);
  });
  const axis =
    steps.size > 0
      ? d3
          .axisBottom(x)
          .tickValues([...steps.keys()])
          .tickFormat((at) => steps.get(at))
      : d3
          .axisBottom(x)
          .tickValues(x.ticks(8).filter(Number.isInteger))
          .tickFormat(d3.format(",d"));
  svg
    .append("g")
    .attr("transform", `translate(0,${y(0)})`)
    .call(axis.tickSizeOuter(0));
}

function drawMark(svg, kind, [x1, y1, x2, y2], text, anchor) {
  const mark = svg.append("g").attr("class", `mark ${kind}`);
  mark.append("line").attr("x1", x1).attr("y1", y1).attr("x2", x2).attr("y2", y2);
  mark
    .append("text")
    .attr("x", x1 + (anchor === "end" ? -5 : 5))
    .attr("y", y1 + (kind === "limit" ? -5 : 10))
    .attr("text-anchor", anchor)
    .text(text);
}

function drawMarks(svg, x, y, peak, ceiling, requests) {
  const [left, right] = x.range();
  const isNearCeiling = ceiling.bytes && y(peak.live) - y(ceiling.bytes) < 26;
  const labelTop =
    Math.min(y(peak.live + peak.idle), isNearCeiling ? y(ceiling.bytes) : Infinity) - 16;
  const side = (at) => (x(at) > (left + right) / 2 ? "end" : "start");
  if (ceiling.bytes)
    drawMark(
      svg,
      "limit",
      [left, y(ceiling.bytes), right, y(ceiling.bytes)],
      `${ceiling.name} ${sizeText(ceiling.bytes)}`,
      "start",
    );
  requests.forEach(({ at, isRecovered }, i) => {
    const isCrowded = i + 1 < requests.length && x(requests[i + 1].at) - x(at) < 130;
    drawMark(
      svg,
      "oom",
      [x(at), 0, x(at), y(0)],
      isCrowded ? "" : isRecovered ? "OOM, survived" : "out of memory",
      side(at),
    );
  });
  drawMark(
    svg,
    "peak",
    [x(peak.at), labelTop, x(peak.at), y(peak.live)],
    `peak ${sizeText(peak.live)}`,
    side(peak.at),
  );
}

// The pointer and the arrow keys both move it.
function addCursor(svg, x, y, samples) {
  const box = byId("timeline");
  const line = svg
    .append("line")
    .attr("class", "cursor")
    .attr("y1", 0)
    .attr("y2", y(0))
    .attr("visibility", "hidden");
  let place = samples.indexOf(extreme(samples, 1));
  const read = (wanted) => {
    place = Math.max(0, Math.min(wanted, samples.length - 1));
    const sample = samples[place];
    const parts = BANDS.filter(({ key }) => sample[key] > 0).map(({ key, name }) =>
      `${name} ${sizeText(sample[key])}`.replaceAll(" ", "\u00a0"),
    );
    const text = `${sample.step ? `Step ${sample.step}, ` : "After "}${(sample.milliseconds / 1000).toFixed(1)} s: ${sizeText(sample.live)} live · ${parts.join(", ")}`;
    fill("timeline-reading", text);
    d3.select(box)
      .attr("aria-valuemax", samples.length - 1)
      .attr("aria-valuenow", place)
      .attr("aria-valuetext", text);
  };
  const move = (wanted) => {
    read(wanted);
    line.attr("transform", `translate(${x(samples[place].at)})`).attr("visibility", null);
  };
  read(place);
  box.onpointermove = (event) =>
    move(
      d3
        .bisector((sample) => sample.at)
        .left(samples, x.invert(event.clientX - box.getBoundingClientRect().left)),
    );
  box.onkeydown = (event) => {
    const by = {
      ArrowLeft: -1,
      ArrowRight: 1,
      PageUp: -20,
      PageDown: 20,
      Home: -Infinity,
      End: Infinity,
    }[event.key];
    if (!by) return;
    event.preventDefault();
    move(place + by);
  };
}

export function showTimeline(report, detail, moment) {
  const samples = samplesOf(report, detail, moment);
  const box = byId("timeline");
  box.hidden = !samples.some((sample) => sample.live > 0);
  for (const id of ["timeline", "timeline-reading", "timeline-legend"]) fill(id);
  if (box.hidden) return fill("timeline-hint", "The recording holds no history of this device.");

  // Many steps would be a comb, so each is drawn at its highest, with a line for its lowest.
  const stretches = stretchesOf(samples);
  const isLong = stretches.length > MOST_TEETH;
  const drawn = isLong
    ? [...new Set([samples[0], ...stretches.map((some) => extreme(some, 1))])]
    : samples;
  const { capacity, limit } = moment.card.ledger;
  const ceiling =
    limit !== null && !(capacity !== null && capacity < limit)
      ? { name: "limit", bytes: limit }
      : { name: "card", bytes: capacity };
  const highest = d3.max(drawn, (sample) => sample.live + sample.idle);
  // A job that uses little of its card would be a flat line under it.
  if (ceiling.bytes > 4 * highest) ceiling.bytes = null;

  const [width, height] = [box.clientWidth, 280];
  const x = d3.scaleLinear([0, samples.at(-1).at], [68, width - 24]);
  const y = d3.scaleLinear([0, Math.max(highest, ceiling.bytes, 2)], [height - 24, 34]);
  const svg = d3.select(box).append("svg").attr("width", width).attr("height", height);
  drawAxes(svg, x, y, samples);
  const bands = BANDS.filter(({ key }) => drawn.some((sample) => sample[key] > 0));
  const points = [{ ...drawn[0], at: 0 }, ...drawn, { ...drawn.at(-1), at: samples.at(-1).at }];
  const area = d3
    .area()
    .x((point) => x(point.data.at))
    .y0((point) => y(point[0]))
    .y1((point) => y(point[1]));
  svg
    .append("g")
    .selectAll("path")
    .data(d3.stack().keys(bands.map((band) => band.key))(points))
    .join("path")
    .attr("d", area)
    .style("fill", (_, i) => bands[i].colour);
  if (isLong) {
    const lows = stretches.slice(1, -1).map((some) => extreme(some, -1));
    svg
      .append("path")
      .attr("class", "floor")
      .attr("d", d3.line()(lows.map((low) => [x(low.at), y(low.live)])));
  }
  const requests = detail.moments
    .filter((one) => one.request && one.device === moment.device)
    .map((one) => one.request);
  drawMarks(svg, x, y, extreme(samples, 1), ceiling, requests);
  addCursor(svg, x, y, drawn);
  fill(
    "timeline-hint",
    "From left to right: the allocations that the job made. ",
    isLong
      ? "The colours show each step at its highest, and the line at its lowest. A line that keeps rising is a leak."
      : "Memory rises and falls in each step of training. If it falls less far each time, something is being kept.",
  );
  fill(
    "timeline-legend",
    bands.map(({ name, colour }) => element("li", {}, swatch(colour), name)),
  );
}
