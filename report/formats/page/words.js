// Figures and terms, worded for someone who has never profiled.

const UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

// As the text report writes them.
export function sizeText(bytes) {
  let size = Math.abs(bytes);
  let unit = 0;
  for (; size >= 1023.5 && unit + 1 < UNITS.length; unit++) size /= 1024;
  const decimals = unit === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
  return `${bytes < 0 ? "-" : ""}${size.toFixed(decimals)} ${UNITS[unit]}`;
}

export function shareText(bytes, whole) {
  const percent = whole > 0 ? (100 * bytes) / whole : 0;
  return Math.abs(percent) < 0.5 ? "<1%" : `${percent.toFixed(0)}%`;
}

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// In the order in which they are stacked: what stays, and then what comes and goes.
export const ROLES = {
  parameter: "the model's weights",
  optimizer: "what the optimizer keeps for each weight",
  gradient: "made in backward",
  communication: "buffers for talking to other GPUs",
  cache: "keys and values that attention keeps",
  other: "any other tensor",
  input: "data given to the model",
  activation: "results of layers",
  workspace: "scratch space",
};

export const colourOf = (role) => `var(--${role in ROLES ? role : "context"})`;

export const VERDICTS = {
  "gpu-memory": "The job ran out of GPU memory.",
  "host-memory": "The job ran out of the machine's own memory, not the GPU's.",
  "not-memory": "The job failed, but not for lack of memory.",
  undecided: "The recording does not settle whether memory ended this job.",
  "no-failure": "No failure was recorded.",
};
