// Building and updating elements. A string always becomes text, never markup.

export function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat().filter((child) => child !== null));
  return element;
}

// The broker's messages, and ours, put commands in backticks.
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : new Text(part)));

// Changes only what differs, so that a selection or a tooltip outlasts an update.
export function update(parent, children) {
  children.forEach((wanted, index) => {
    const shown = parent.childNodes[index];
    if (!shown) parent.append(wanted);
    else if (shown.isEqualNode(wanted)) return;
    else if (shown.cloneNode().isEqualNode(wanted.cloneNode())) update(shown, [...wanted.childNodes]);
    else shown.replaceWith(wanted);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}
