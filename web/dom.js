// Pages are described afresh on every update and patched in place, so that focus, selection and typed text survive.
// This is the only way that text gets into a page, and it has no way to write markup.

import { visible } from "./format.js";

const SVG = "http://www.w3.org/2000/svg";

/** @typedef {{node: Element | Text, props: VNode["props"]}} Slot */

/** @type {WeakMap<Element, Map<string, Slot>>} */
const slotsOf = new WeakMap();

/**
 * Describes an element, like h("td.number", {title}, text). Special props: `key` names it among its siblings, `onX` is
 * a handler, `style` an object, `created` is called with the new element once it is in the page, and `foreign` leaves
 * its children to somebody else.
 * @param {string} selector
 * @param {VNode["props"] | null} [props]
 * @param {Child[]} children
 * @returns {VNode}
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  if (props?.class) classes.push(props.class);
  return { tag, props: classes.length ? { ...props, class: classes.join(" ") } : (props ?? {}), children };
}

/**
 * A child without a key is known by its place in the description, which an absent sibling does not shift.
 * @param {Child[]} children
 * @param {string} path
 * @param {Map<string, VNode | string>} found
 */
function flatten(children, path, found) {
  children.forEach((child, index) => {
    if (Array.isArray(child)) flatten(child, `${path}${index}.`, found);
    else if (child && typeof child === "object") found.set(`${path}${child.props.key ?? index}:${child.tag}`, child);
    else if (child || child === 0) found.set(`${path}${index}`, visible(String(child)));
  });
  return found;
}

/** @param {Element} element @param {string} name @param {any} value */
function setProp(element, name, value) {
  if (name === "key" || name === "created" || name === "foreign") return;
  if (name.startsWith("on") || name === "value" || name === "checked") Reflect.set(element, name, value ?? null);
  // The content security policy forbids the attribute, but not the object.
  else if (name === "style") Object.assign(/** @type {HTMLElement} */ (element).style, value);
  else if (value === undefined || value === null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : visible(String(value)));
}

/** @param {Element} parent @param {VNode | string} child */
function create(parent, child) {
  if (typeof child === "string") return document.createTextNode(child);
  const drawn = child.tag === "svg" || parent.namespaceURI === SVG;
  return drawn ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag);
}

/** @param {Element} parent @param {Child[]} children @param {(() => void)[]} afterwards */
function patch(parent, children, afterwards) {
  const wanted = flatten(children, "", new Map());
  const slots = slotsOf.get(parent) ?? new Map();
  slotsOf.set(parent, slots);
  for (const [key, slot] of slots) {
    if (wanted.has(key)) continue;
    slot.node.remove();
    slots.delete(key);
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const isNew = !slots.has(key);
    if (isNew) slots.set(key, { node: create(parent, child), props: {} });
    const slot = slots.get(key);
    if (typeof child === "string") {
      if (slot.node.data !== child) slot.node.data = child;
    } else {
      for (const name in slot.props) if (!(name in child.props)) setProp(slot.node, name, undefined);
      for (const name in child.props)
        if (child.props[name] !== slot.props[name]) setProp(slot.node, name, child.props[name]);
      slot.props = child.props;
      if (!child.props.foreign) patch(slot.node, child.children, afterwards);
      if (isNew && child.props.created) afterwards.push(() => child.props.created(slot.node));
    }
    if (slot.node === next) next = slot.node.nextSibling;
    else parent.insertBefore(slot.node, next);
  }
}

/** @param {Element} parent @param {Child[]} children */
export function render(parent, ...children) {
  const focused = document.activeElement;
  /** @type {(() => void)[]} */
  const afterwards = [];
  patch(parent, children, afterwards);
  // A row that moves loses the focus.
  if (focused instanceof HTMLElement && focused.isConnected && focused !== document.activeElement)
    focused.focus({ preventScroll: true });
  for (const call of afterwards) call();
}
