// Builds elements, and brings the page up to date in place. A string only ever becomes a text node.

const HANDLERS = ["onclick", "onsubmit", "onkeydown"];

const present = (children) => children.flat(Infinity).filter(Boolean);

/** `h("p.note", {title}, ...children)`. False, null and empty children and attributes are left out. */
export function h(name, attributes, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes ?? {})) {
    if (HANDLERS.includes(key)) element[key] = value;
    else if (value || value === "") element.setAttribute(key, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  element.append(...present(children));
  return element;
}

export const byId = (id) => document.getElementById(id);

/**
 * Gives `parent` these children. Nodes that are already there stay, matched by `data-key` or else by kind
 * and order, so focus, selection, scrolling and whatever was typed survive an update.
 */
export function show(parent, ...children) {
  const focused = document.activeElement;
  const wanted = document.createDocumentFragment();
  wanted.append(...present(children));
  patch(parent, wanted);
  // A node that had to move has lost the focus.
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patch(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const nodes = [...wanted.childNodes].map((node) => {
    const old = spare.get(identity(node))?.shift();
    return old ? update(old, node) : node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, node) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (old.textContent !== node.textContent) old.textContent = node.textContent;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  for (const name of HANDLERS) old[name] = node[name];
  patch(old, node);
  return old;
}
