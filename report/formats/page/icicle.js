// The model, or the call stacks, as an icicle that zooms.
import { byId, element, fill, linkButton } from "./dom.js";
import { colourOf, ROLES, shareText, sizeText } from "./words.js";

const LEVELS = 7;
const LEVEL_PIXELS = 34;

function layerPath({ model, layer, place, library }) {
  if (layer === null) return ["(no layer)", library ?? (place || "unknown")];
  const parts = layer === "" ? [] : layer.split(layer.includes("/") ? "/" : ".");
  return model === null ? parts : [model, ...parts];
}

// A framework's own frames would bury the user's.
function stackPath({ stack, maker }) {
  const outer = stack.frames.filter((frame) => !frame.isInner);
  const names = (outer.length > 0 ? outer : stack.frames).map(
    (frame) => `${frame.place} ${frame.name}`,
  );
  return [...(names.length > 0 ? names.reverse() : ["(no stack)"]), ...(maker ? [maker] : [])];
}

function treeOf(groups, pathOf) {
  const bySite = new Map();
  for (const { site, bytes } of groups) bySite.set(site, (bySite.get(site) ?? 0) + bytes);
  const branch = (name) => ({ name, own: 0, roles: {}, sites: new Set(), children: new Map() });
  const root = branch("Everything");
  for (const [site, bytes] of bySite) {
    const line = [root];
    for (const name of pathOf(site)) {
      const { children } = line.at(-1);
      if (!children.has(name)) children.set(name, branch(name));
      line.push(children.get(name));
    }
    line.at(-1).own += bytes;
    for (const node of line) {
      node.sites.add(site);
      node.roles[site.role] = (node.roles[site.role] ?? 0) + bytes;
    }
  }
  const tree = d3.hierarchy(root, (node) => [...node.children.values()]).sum((node) => node.own);
  return d3.partition()(tree.sort((a, b) => b.value - a.value));
}

// Roles are stacked upwards, so that a box's width means only its size.
function stripes(node) {
  let sum = 0;
  const stops = Object.keys(ROLES)
    .filter((role) => node.data.roles[role])
    .map((role) => {
      const from = sum;
      sum += (100 * node.data.roles[role]) / node.value;
      return `${colourOf(role)} ${from}% ${sum}%`;
    });
  return `linear-gradient(to top, ${stops.join(", ")})`;
}

function description(node) {
  const path = node.ancestors().reverse();
  const roles = Object.entries(node.data.roles).map(
    ([role, bytes]) => `${role} ${sizeText(bytes)}`,
  );
  const name = path
    .slice(node.parent ? 1 : 0)
    .map((one) => one.data.name)
    .join(" › ");
  return `${name}: ${sizeText(node.value)}, ${shareText(node.value, path[0].value)} (${roles.join(", ")})`;
}

// One box is in the tab order, and the arrow keys reach the others.
function moveFocus(event, node, boxes) {
  const level = [...boxes.keys()].filter((one) => one.depth === node.depth);
  const next = boxes.get(
    {
      ArrowUp: node.parent,
      ArrowDown: node.children?.[0],
      ArrowLeft: level[level.indexOf(node) - 1],
      ArrowRight: level[level.indexOf(node) + 1],
    }[event.key],
  );
  if (event.key.startsWith("Arrow")) event.preventDefault();
  next?.focus();
}

// `onZoom` gets the sites in view and their name, or nothing for all.
export function showIcicle(groups, onZoom) {
  const LEAST_PIXELS = 3;
  const frame = byId("icicle");
  const zoom = (top, takesFocus = true) => {
    const x = d3.scaleLinear([top.x0, top.x1], [0, 100]);
    const pixels = frame.clientWidth / top.value;
    const boxes = new Map();
    const add = (node) => {
      if (node.depth - top.depth >= LEVELS || !(node.value * pixels >= LEAST_PIXELS)) return;
      const room = node.value * pixels;
      const label =
        room > 7 * node.data.name.length + 75
          ? `${node.data.name} · ${sizeText(node.value)}`
          : node.data.name;
      boxes.set(
        node,
        element(
          "button",
          {
            type: "button",
            tabindex: node === top ? 0 : -1,
            title: description(node),
            "aria-label": description(node),
            "data-name": node.data.name,
            "data-bytes": node.value,
            style: `left: ${x(node.x0)}%; width: ${x(node.x1) - x(node.x0)}%; top: ${(node.depth - top.depth) * LEVEL_PIXELS}px; background: ${stripes(node)}`,
            onclick: () => zoom(node === top ? (top.parent ?? top) : node),
            onkeydown: (event) =>
              event.key === "Escape" ? zoom(top.parent ?? top) : moveFocus(event, node, boxes),
          },
          room > Math.min(7 * label.length + 14, 60) && element("span", { class: "tag" }, label),
        ),
      );
      node.children?.forEach(add);
    };
    add(top);
    frame.style.height = `${Math.min(top.ancestors().at(-1).height + 1, LEVELS) * LEVEL_PIXELS}px`;
    fill("icicle", boxes.size > 0 ? [...boxes.values()] : "Nothing was live at this moment.");
    fill(
      "trail",
      top
        .ancestors()
        .reverse()
        .map((node) => linkButton(() => zoom(node), node.data.name)),
    );
    if (takesFocus) boxes.get(top)?.focus({ preventScroll: true });
    onZoom(top.parent && top.data);
  };
  const restart = () =>
    zoom(treeOf(groups, byId("by-stacks").checked ? stackPath : layerPath), false);
  byId("by-layers").onchange = restart;
  byId("by-stacks").onchange = restart;
  restart();
}
