// The species input, and the list of known names that match its text.

import { createElement, getElement, requestRender, updateChildren } from "./dom.js";
import { showPrompt } from "./prompt.js";

/** @typedef {{name: string, isExact?: boolean, isNew?: boolean}} Match */

const MAX_MATCHES = 7;

const input = getElement("species");
/** @type {Match[]} */
let matches = [];
let highlightedIndex = -1;
/** @type {{letter: string, name: string} | null} The first key typed, and its digit's species. */
let numberRowKey = null;

/** @param {string} name */
const normaliseName = (name) =>
  name
    .normalize("NFD")
    .replace(/\p{Diacritic}/gu, "")
    .toLowerCase()
    .replace(/[\s_-]+/g, " ")
    .trim();

export const isTyping = () => input.value.trim() !== "";

const isNumberRowKeyOnly = () =>
  Boolean(numberRowKey?.name) && input.value === numberRowKey.letter && highlightedIndex < 0;

/**
 * Record that `letter` is being typed with the number key of species `name`.
 * @param {string} letter
 * @param {string} name
 */
export function setNumberRowKey(letter, name) {
  numberRowKey = { letter, name };
}

export const getHint = () =>
  isNumberRowKeyOnly()
    ? `“${input.value}” starts a name. With Shift, that key gives ${numberRowKey.name}.`
    : "";

/**
 * Return the matches of `text`, the best first. Ties keep the order of `names`.
 * @param {string} text
 * @param {string[]} names
 * @returns {Match[]}
 */
function findMatches(text, names) {
  const query = normaliseName(text);
  /** @type {((name: string) => boolean)[]} */
  const predicates = [
    (name) => name === query,
    (name) => name.startsWith(query),
    (name) => name.includes(` ${query}`),
    (name) => name.includes(query),
  ];
  const rankedNames = [
    ...new Set(
      predicates.flatMap((predicate) => names.filter((name) => predicate(normaliseName(name)))),
    ),
  ];
  const knownMatches = rankedNames
    .slice(0, MAX_MATCHES)
    .map((name) => ({ name, isExact: normaliseName(name) === query }));
  return knownMatches[0]?.isExact
    ? knownMatches
    : [...knownMatches, { name: text.trim(), isNew: true }];
}

/**
 * Render the matches among `names`, which are in order of decreasing probability.
 * @param {string[]} names
 * @param {(name: string) => unknown} onChoice
 */
export function renderMatches(names, onChoice) {
  const list = getElement("matches");
  matches = isTyping() ? findMatches(input.value, names) : [];
  highlightedIndex = Math.min(highlightedIndex, matches.length - 1);
  list.hidden = !matches.length || isNumberRowKeyOnly(); // the list would cover the hint
  input.ariaExpanded = String(!list.hidden);
  updateChildren(list, [matches, highlightedIndex], () =>
    matches.map(({ name, isNew, isExact }, index) => {
      const isDefault = highlightedIndex < 0 && !index;
      const isSelected = index === highlightedIndex || (isDefault && Boolean(isNew || isExact));
      const hint = isNew ? "new species" : isDefault && !isExact ? "Tab" : "";
      return createElement(
        "li",
        { role: "option", ariaSelected: String(isSelected), onclick: () => onChoice(name) },
        createElement("span", {}, name),
        createElement("small", {}, hint),
      );
    }),
  );
}

/**
 * Call `onChoice` with the intended name. A partial match needs a prompt: "rat" is not "ratel".
 * @param {(name: string) => unknown} onChoice
 */
export async function resolveName(onChoice) {
  const [bestMatch] = matches;
  if (isNumberRowKeyOnly()) {
    const names = new Set([
      numberRowKey.name,
      ...matches
        .filter(({ isNew }) => !isNew)
        .slice(0, 1)
        .map(({ name }) => name),
    ]);
    const chosenName = await showPrompt(
      `Which species do you mean by “${input.value}”?`,
      [...names].map((name) => [name, name]),
    );
    return chosenName && onChoice(chosenName);
  }
  if (highlightedIndex >= 0 || bestMatch.isExact || bestMatch.isNew)
    return onChoice(matches[Math.max(0, highlightedIndex)].name);
  const text = input.value.trim();
  const name = await showPrompt(`Did you mean “${bestMatch.name}”?`, [
    [`Yes, ${bestMatch.name}`, bestMatch.name],
    [`No, “${text}” is another species`, text],
  ]);
  if (name) onChoice(name);
}

export function completeName() {
  input.value = matches[Math.max(0, highlightedIndex)].name;
  resetHighlight();
}

/** @param {number} offset */
export function moveHighlight(offset) {
  highlightedIndex =
    (Math.max(highlightedIndex, offset < 0 ? 0 : -1) + offset + matches.length) % matches.length;
  requestRender();
}

export function clearInput() {
  [input.value, highlightedIndex, numberRowKey] = ["", -1, null];
}

function resetHighlight() {
  highlightedIndex = -1;
  requestRender();
}

input.oninput = resetHighlight;
