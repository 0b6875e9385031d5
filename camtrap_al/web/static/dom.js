// DOM construction. Strings become only text nodes, so no name can be parsed as markup.

/** @type {WeakMap<Element, string>} */
const renderedKeys = new WeakMap();

/** @type {<Id extends string>(id: Id) => Id extends keyof ElementsById ? ElementsById[Id] : HTMLElement} */
export const getElement = (id) => /** @type {never} */ (document.getElementById(id));

/** @param {Event} event */
export const getTarget = (event) => /** @type {HTMLElement} */ (event.target);

/**
 * Return a new HTML element with `properties` and `children`.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} properties
 * @param {...(Node | string)} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/**
 * Return a new SVG element with `attributes` and `children`.
 * @param {string} tag
 * @param {object} attributes
 * @param {...(Node | string)} children
 */
export function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/**
 * Rebuild the children of `parent` only if `data` has changed: a rebuild during a click loses it.
 * @param {Element} parent
 * @param {unknown} data
 * @param {() => (Node | string)[]} buildChildren
 */
export function updateChildren(parent, data, buildChildren) {
  const key = JSON.stringify(data);
  if (renderedKeys.get(parent) === key) return;
  renderedKeys.set(parent, key);
  parent.replaceChildren(...buildChildren());
}

/** @type {(id: string, text: string) => void} */
export const setText = (id, text) => updateChildren(getElement(id), text, () => [text]);

/**
 * Return the column count that maximises the size of `imageCount` images in `container`.
 * @param {Element} container
 * @param {number} imageCount
 * @param {number} aspect
 */
export function computeColumnCount(container, imageCount, aspect) {
  /** @param {number} columnCount */
  const computeHeight = (columnCount) =>
    Math.min(
      container.clientWidth / columnCount / aspect,
      container.clientHeight / Math.ceil(imageCount / columnCount),
    );
  const candidates = Array.from({ length: imageCount }, (_, index) => index + 1);
  return candidates.reduce(
    (best, candidate) => (computeHeight(candidate) > computeHeight(best) ? candidate : best),
    1,
  );
}

/** Return how many tiles fit the window at a legible size. The count divides a batch evenly. */
export function computeTileCount(reservedHeight = 0) {
  const capacity =
    Math.floor(innerWidth / 125) * Math.floor((innerHeight - 250 - reservedHeight) / 110);
  return [24, 12, 8].find((tileCount) => tileCount <= capacity) ?? 6;
}

/**
 * Return `text` as nodes that can wrap after an underscore, as in white_tailed_deer.
 * @param {string} text
 */
export const insertWordBreaks = (text) =>
  [...(text.match(/[^_]*_|[^_]+/g) ?? [])].flatMap((part) => [part, createElement("wbr")]);

/** Render the page again, synchronously. */
export function requestRender() {
  dispatchEvent(new Event("render"));
}
