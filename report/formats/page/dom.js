// Builds elements. Strings only ever become text nodes, so a name is never read as markup.

export const byId = (id) => document.getElementById(id);

const present = (children) => children.flat(2).filter((child) => child || child === 0);

export function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) made[name] = value;
    else if (value !== null) made.setAttribute(name, value);
  }
  made.append(...present(children));
  return made;
}

export const fill = (id, ...children) => byId(id).replaceChildren(...present(children));

export const swatch = (colour) =>
  element("span", { class: "swatch", style: `background: ${colour}` });

export const linkButton = (onclick, ...children) =>
  element("button", { type: "button", class: "link", onclick }, children);

export const bullets = (texts) =>
  element(
    "ul",
    {},
    texts.map((text) => element("li", {}, text)),
  );

export function stackList(stack) {
  const hasNoSource = stack.main?.isOwn && !stack.main.source;
  return element(
    "ol",
    { class: "stack" },
    stack.frames.length === 0 && element("li", {}, "No stack was recorded."),
    stack.frames.map((frame) =>
      element(
        "li",
        { class: frame.isOwn || frame === stack.main ? "own" : null },
        element("b", {}, frame.place),
        ` in ${frame.name} `,
        element("span", { class: "hint" }, frame.file),
        frame.source && element("code", { class: "source" }, frame.source),
      ),
    ),
    hasNoSource &&
      element("li", {}, "The source is not shown: its file was missing, or newer than the job."),
  );
}
