// The count field.

import * as details from "./details.js";
import { getElement } from "./dom.js";
import { getNumberRowDigit, isLetter } from "./keyboard-layouts.js";
import { showNotice } from "./notice.js";

const input = getElement("count");
let previousKey = ""; // the last character typed since the field was focused

export function focusCount() {
  previousKey = "";
  input.select();
}

/** @param {number} increment */
export function stepCount(increment) {
  const count = Math.max(0, Number(input.value) + increment);
  if (count !== Number(input.value)) details.setValue(details.COUNT, count ? `${count}` : "");
}

export function renderCount() {
  const hasMixedValues = details.getMixedValues(details.COUNT).length > 0;
  details.renderValue(input, details.COUNT);
  input.placeholder = hasMixedValues ? "…" : "–";
  getElement("counter").classList.toggle("edited", details.isEdited(details.COUNT));
}

/**
 * Return the action for `event` in the field, null for the browser's default handling, or undefined
 * if the key leaves the field.
 * @param {KeyboardEvent} event
 */
export function getCountAction(event) {
  const { key } = event;
  if (/^\d$/.test(key)) previousKey = key;
  if (details.isDeleteKey(key) && !input.value) return () => details.setValue(details.COUNT, "");
  if (/^(\d|Tab)$/.test(key) || details.isDeleteKey(key)) return null;
  // The number row needs no Shift here, unless this count was typed with real digits.
  const digit = /^\d$/.test(previousKey) ? undefined : getNumberRowDigit(event);
  if (digit) return () => insertDigit(digit, key);
  if (isLetter(key) && isLetter(previousKey)) {
    return () =>
      showNotice(
        `“${previousKey}” was read as a digit of the count. Check the count and press Enter, then type the name.`,
      );
  }
}

/** @type {(digit: string, key: string) => void} */
function insertDigit(digit, key) {
  previousKey = key;
  input.setRangeText(digit, input.selectionStart, input.selectionEnd, "end");
  readInput();
}

function readInput() {
  // An input method may give full-width digits, which NFKC maps to ASCII.
  details.setValue(
    details.COUNT,
    input.value.normalize("NFKC").replace(/\D/g, "").slice(0, input.maxLength),
  );
}

input.onfocus = () => {
  previousKey = "";
};
input.oninput = readInput;
