// The pool's blocks, with their tensors and holes. A canvas, as there may be thousands.
import { byId, element, fill } from "./dom.js";
import { counted, sizeText } from "./words.js";

// As in report/segments.h.
const [BLOCK, STRETCH] = [0, 1];
const HOLE = -1;
const ROW_PIXELS = 26;
const BLOCK_PIXELS = 20;

// Largest first, in rows like words, all on one scale.
function laidOut(blocks, width) {
  const GAP = 4;
  const ROWS = 6;
  const abreast = Math.ceil(d3.sum(blocks, (block) => block.bytes) / blocks[0].bytes / ROWS);
  const gap = blocks.length > 1000 ? 1 : GAP;
  const scale = Math.max(width / abreast - gap, 2) / blocks[0].bytes;
  let [left, top] = [0, 0];
  return blocks.map((block) => {
    const length = Math.max(block.bytes * scale, 2);
    if (left > 0 && left + length > width) [left, top] = [0, top + ROW_PIXELS];
    left += length + gap;
    return { ...block, left: left - length - gap, top, length };
  });
}

// Neighbours of one role are drawn as one until they are wide enough to see.
function runsOf(block) {
  const LEAST_PIXELS = 5;
  const runs = [];
  let left = block.left;
  for (const [role, bytes, count] of block.runs) {
    const length = (block.length * bytes) / block.bytes;
    if (runs.at(-1)?.role !== role || runs.at(-1).length >= LEAST_PIXELS)
      runs.push({ role, bytes: 0, count: 0, left, length: 0 });
    const run = runs.at(-1);
    run.bytes += bytes;
    run.count += count;
    run.length += length;
    left += length;
  }
  return runs;
}

function poolCanvas(report, blocks, label) {
  const width = byId("pool").clientWidth;
  const placed = laidOut(blocks, width - 1);
  const height = placed.at(-1).top + ROW_PIXELS;
  const canvas = element("canvas", {
    role: "img",
    "aria-label": label,
    width: width * devicePixelRatio,
    height: height * devicePixelRatio,
    style: `width: ${width}px; height: ${height}px`,
  });
  const pen = canvas.getContext("2d");
  const theme = getComputedStyle(document.documentElement);
  const [idle, edge, ink, ...colours] = ["panel", "context", "ink", ...report.roles].map((name) =>
    theme.getPropertyValue(`--${name}`),
  );
  pen.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(pen, {
    font: "12px system-ui, sans-serif",
    textAlign: "center",
    strokeStyle: edge,
  });
  for (const block of placed) {
    for (const { role, bytes, count, left, length } of runsOf(block)) {
      pen.fillStyle = role === HOLE ? idle : colours[role];
      pen.fillRect(
        left,
        block.top,
        length > 4 && count === 1 ? length - 0.7 : length,
        BLOCK_PIXELS,
      );
      pen.fillStyle = ink;
      if (role === HOLE && length > 100)
        pen.fillText(`hole ${sizeText(bytes)}`, left + length / 2, block.top + 15);
    }
    pen.lineWidth = block.length > 5 ? 1 : 0.3;
    pen.strokeRect(block.left + 0.5, block.top + 0.5, block.length, BLOCK_PIXELS);
  }
  canvas.onpointermove = ({ offsetX, offsetY }) => {
    const isUnder = ({ left, length }) => offsetX >= left && offsetX < left + length;
    const block = placed.find(
      (one) => offsetY >= one.top && offsetY < one.top + ROW_PIXELS && isUnder(one),
    );
    const run = block && runsOf(block).find(isUnder);
    const what =
      run &&
      (run.role === HOLE ? "a hole" : counted(run.count, `${report.roles[run.role]} tensor`));
    canvas.title = run ? `${sizeText(run.bytes)} of this ${sizeText(block.bytes)}: ${what}` : "";
  };
  return canvas;
}

export function showPool(report, moment) {
  const blocks = moment.segments
    .map(([kind, bytes, runs]) => ({ kind, bytes, runs }))
    .filter(({ kind }) => kind === BLOCK || kind === STRETCH)
    .sort((a, b) => b.bytes - a.bytes);
  const idle = moment.card.ledger.pool_unused;
  const holes = blocks.flatMap((block) =>
    block.runs.filter(([role]) => role === HOLE).map((run) => run[1]),
  );
  const areSeen = moment.segments.every(([kind]) => kind === BLOCK);
  const largest = holes.length > 0 ? ` The largest is ${sizeText(d3.max(holes))}.` : "";
  const asked = moment.request?.bytes
    ? ` The failed request needed ${sizeText(moment.request.bytes)} in one piece.`
    : "";
  const [summary, hint] =
    moment.segments.length === 0
      ? ["No framework's pool held anything at this moment.", ""]
      : blocks.length === 0
        ? [
            `${sizeText(idle ?? 0)} of the pool is idle. Where its tensors lie could not be seen.`,
            "",
          ]
        : areSeen
          ? [
              `${counted(blocks.length, "block")} with ${counted(holes.length, "hole")}, ${sizeText(d3.sum(holes))} in all.${largest}${asked}`,
              "The framework takes blocks from the card and cuts tensors (coloured) out of them. A tensor needs one hole (empty) to itself, so much idle memory in small holes is fragmentation.",
            ]
          : [
              `${sizeText(idle ?? 0)} of the pool is idle. The tensors have ${counted(holes.length, "gap")} between them, ${sizeText(d3.sum(holes))} in all.${largest}${asked}`,
              "The tensors' addresses were seen, but not the pool's own bounds. So each bar runs from one tensor to another, and a gap may lie outside the pool.",
            ];
  Object.assign(byId("pool").dataset, {
    bytes: d3.sum(blocks, (block) => block.bytes),
    holes: d3.sum(holes),
  });
  fill("pool-summary", summary);
  fill("pool-hint", hint);
  fill("pool", blocks.length > 0 && poolCanvas(report, blocks, summary));
}
