// Builds elements. A string is always text: nothing here, or anywhere else, parses markup.

/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes] Those that are functions, such as `onclick`, are listeners.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return populate(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} [attributes]
 * @param {Child[]} children
 */
export function svg(tag, attributes = {}, ...children) {
  return populate(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function populate(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  add(element, children);
  return element;
}

/** @param {ParentNode} parent @param {Child} child */
export function add(parent, child) {
  if (Array.isArray(child)) for (const each of child) add(parent, each);
  else if (typeof child === "number") parent.append(child.toLocaleString("en"));
  else if (child) parent.append(child);
}

/** @param {Element} parent @param {Child[]} children */
export function replace(parent, ...children) {
  keepingFocus(parent, () => {
    parent.replaceChildren();
    add(parent, children);
  });
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Restores the focus after `change`, so that a live update does not interrupt a keyboard user.
 * @param {Element} parent
 * @param {() => void} change
 */
function keepingFocus(parent, change) {
  const focused = document.activeElement;
  const wasInside = focused && focused !== parent && parent.contains(focused);
  change();
  if (!wasInside || document.activeElement === focused) return;
  const nameOf = (/** @type {Element} */ it) => it.getAttribute("href") ?? it.getAttribute("name") ?? it.textContent;
  const twin = [...parent.querySelectorAll(focused.localName)].find((it) => nameOf(it) === nameOf(focused));
  /** @type {HTMLElement | undefined} */ (twin)?.focus({ preventScroll: true });
}

/**
 * Returns a function that renders a value into `parent`, unless the value has not changed.
 * @template T
 * @param {Element} parent
 * @param {(value: T) => Child} draw
 * @returns {(value: T) => void}
 */
export function renderer(parent, draw) {
  /** @type {string | undefined} */
  let drawn;
  return (value) => {
    const text = JSON.stringify([value]);
    if (text !== drawn) replace(parent, draw(value));
    drawn = text;
  };
}

/**
 * Like `renderer`, for a list: only the items that have changed are rendered again.
 * @template T
 * @param {Element} parent
 * @param {(item: T) => Element} draw
 * @returns {(items: T[]) => void}
 */
export function listRenderer(parent, draw) {
  /** @type {Map<string, Element>} */
  let drawn = new Map();
  return (items) => {
    const before = drawn;
    drawn = new Map();
    for (const item of items) {
      const text = JSON.stringify(item);
      drawn.set(text, before.get(text) ?? draw(item));
    }
    keepingFocus(parent, () => {
      for (const [text, element] of before) if (!drawn.has(text)) element.remove();
      let place = parent.firstElementChild;
      for (const element of drawn.values()) {
        if (element === place) place = place.nextElementSibling;
        else parent.insertBefore(element, place);
      }
    });
  };
}
