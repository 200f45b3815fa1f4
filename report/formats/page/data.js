// Reads what report/formats/page_data.cpp wrote.
import { byId } from "./dom.js";

async function unpacked(text) {
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return await new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate")),
  ).text();
}

export async function readReport() {
  const { type, textContent } = byId("report");
  const report = JSON.parse(
    type === "application/json" ? textContent : await unpacked(textContent),
  );
  for (const stack of report.stacks) {
    stack.frames = stack.frames.map((place) => report.frames[place]);
    stack.main = stack.frames[stack.main];
  }
  for (const site of report.sites) {
    site.stack = report.stacks[site.stack];
    site.place = site.stack.main?.place ?? "";
    site.maker = site.op ?? site.library ?? "";
  }
  return report;
}

export function layerName({ model, layer }, hasModels) {
  if (layer === null) return "(no layer)";
  if (layer === "") return model ?? "(root)";
  return model && (hasModels || /^\d/.test(layer)) ? `${model}:${layer}` : layer;
}

// A site is everything about a group of tensors but their shape and size.
export function groupsOf(report, moment) {
  const { bytes, counts, sites, shapes } = moment.groups;
  return bytes.map((size, i) => ({
    bytes: size,
    count: counts[i],
    site: report.sites[sites[i]],
    shape: report.shapes[shapes[i]],
  }));
}

export function samplesOf(report, detail, moment) {
  const samples = (detail.timelines[moment.device] ?? []).map(
    ([at, milliseconds, step, idle, outside, tensors]) => ({
      at,
      milliseconds,
      step,
      idle,
      outside,
      ...Object.fromEntries(report.roles.map((role, i) => [role, tensors[i]])),
      live: d3.sum(tensors) + outside,
    }),
  );
  // Frees do not count as allocations, so they share the room up to the next one.
  for (let first = 0, end = 0; first < samples.length; first = end) {
    const { at } = samples[first];
    while (samples[end]?.at === at) end++;
    for (let i = first; i < end; i++) samples[i].at += (i - first) / (end - first);
  }
  return samples;
}
