// The values of the count and attribute fields: the current label's, overlaid with the user's edits.

import { requestRender } from "./dom.js";

export const COUNT = "count";

/** @type {Map<string, string>} Text by field name. Blank text clears the label's value. */
const edits = new Map();
/** @type {Partial<Observation>[][]} The observations of each media that the annotation applies to. */
let storedLabels = [];

export const hasEdits = () => edits.size > 0;
/** @param {string} name */
export const isEdited = (name) => edits.has(name);
/** @param {string} key */
export const isDeleteKey = (key) => key === "Backspace" || key === "Delete";
/** @param {string} name */
export const isStoredSpecies = (name) =>
  storedLabels.flat().some(({ species }) => species === name);

export function clearEdits(names = [...edits.keys()]) {
  for (const name of names) edits.delete(name);
}

/**
 * Store `labels`, one for each media that the annotation applies to; null if it is unlabelled.
 * @param {(Label | null)[]} labels
 */
export function setStoredLabels(labels) {
  storedLabels = labels.map((label) => label?.observations ?? [{ attributes: {} }]);
}

/** @param {string} name */
function listStoredValues(name) {
  const values = storedLabels
    .flat()
    .map((group) => `${(name === COUNT ? group.count : group.attributes[name]) ?? ""}`);
  // Two groups of 1 are not a count of 1.
  const isSplitCount = name === COUNT && storedLabels.some((groups) => groups.length > 1);
  return [...new Set(isSplitCount ? [...values, ""] : values)];
}

/**
 * Return the text of field `name`: its edit, or else the value that all stored groups share.
 * @param {string} name
 */
export function getValue(name) {
  const values = listStoredValues(name);
  return edits.get(name) ?? (values.length === 1 ? values[0] : "");
}

/**
 * Return the stored values of field `name` if they differ between groups and it is not edited.
 * @param {string} name
 */
export function getMixedValues(name) {
  const values = listStoredValues(name);
  return values.length > 1 && !edits.has(name) ? values.filter(Boolean) : [];
}

/** @type {(name: string, text: string) => void} */
export function setValue(name, text) {
  if (text || listStoredValues(name).some(Boolean)) edits.set(name, text);
  else edits.delete(name);
  requestRender();
}

/**
 * Display field `name` in `input`. Assigning an equal value would end an IME composition.
 * @param {HTMLInputElement | HTMLSelectElement} input
 * @param {string} name
 */
export function renderValue(input, name) {
  if (input.value !== getValue(name)) input.value = getValue(name);
}

/**
 * Return the values of the edited fields, and of the unedited ones in `extraNames`.
 * @param {string[]} extraNames
 * @returns {GroupDetails}
 */
export function getGroupDetails(extraNames = []) {
  const names = new Set([...extraNames.filter(getValue), ...edits.keys()]);
  const entries = [...names].map((name) => [name, getValue(name).trim()]);
  const { [COUNT]: count, ...attributes } = Object.fromEntries(entries.filter(([, text]) => text));
  const cleared = entries
    .filter(([name, text]) => !(name === COUNT ? Number(text) : text))
    .map(([name]) => name);
  return { count: Number(count) || null, attributes, cleared };
}
