// @ts-check
// Builds and updates elements. A string only ever becomes a text node.

/** @typedef {Node | string | false | undefined} Child */

const svgTags = new Set(["svg", "g", "rect", "line", "text", "title"]);

/**
 * Makes an element from "tag.class.class".
 * @param {string} selector
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 * @returns {Element}
 */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...present(children));
  return element;
}

/** @type {(child: Child) => child is Node | string} */
const isPresent = (child) => Boolean(child);

/** @type {(children: Child[]) => (Node | string)[]} */
const present = (children) => children.filter(isPresent);

/** Sets what the relay has put between backticks as code. @type {(text: string) => Child[]} */
export const prose = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", {}, part) : part));

/** @type {(id: string) => HTMLElement} */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Gives parent these children, changing as little as it can, so that a selection
 * or the focus outlasts an update. Children are matched by data-key, or else in order.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function render(parent, ...children) {
  const old = keyed([...parent.childNodes]);
  const wanted = keyed(present(children).map((child) => (typeof child === "string" ? new Text(child) : child)));
  for (const [key, node] of old) {
    if (wanted.get(key)?.nodeName !== node.nodeName) parent.removeChild(node);
  }
  let next = parent.firstChild;
  for (const [key, node] of wanted) {
    const kept = old.get(key);
    const placed = kept?.parentNode ? update(kept, node) : node;
    if (placed === next) next = next.nextSibling;
    else parent.insertBefore(placed, next);
  }
}

/** @type {(nodes: Node[]) => Map<string | number, Node>} */
const keyed = (nodes) => new Map(nodes.map((node, i) => [(node instanceof Element && node.getAttribute("data-key")) || i, node]));

/** @type {(node: Node, model: Node) => Node} */
function update(node, model) {
  if (node.isEqualNode(model)) return node;
  if (node instanceof Element && model instanceof Element) {
    for (const name of node.getAttributeNames()) {
      if (!model.hasAttribute(name)) node.removeAttribute(name);
    }
    for (const { name, value } of model.attributes) node.setAttribute(name, value);
    render(node, ...model.childNodes);
  } else {
    node.nodeValue = model.nodeValue;
  }
  return node;
}
