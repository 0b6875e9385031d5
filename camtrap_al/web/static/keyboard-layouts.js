// Keyboard layouts. A key is interpreted by the character that it types, never by its timing.

import { listAnimalNames } from "./number-keys.js";

// The unshifted characters of the French and Belgian number rows that are no command and start no
// French name. They are read as the digit on the key. "é" starts names, and "-" is Skip.
/** @type {Record<string, string>} */
const AZERTY_CHARACTERS = {
  1: "&",
  3: '"',
  4: "'",
  5: "(",
  6: "§",
  7: "è",
  8: "_!",
  9: "ç",
  0: "à",
};
const IME_KEY_CODE = 229;

/** @param {string} key */
export const isLetter = (key) => /^\p{L}$/u.test(key);

/**
 * Return whether an input method handles `event`. `isComposing` is false for the first key of a
 * composition, and in Safari for the last.
 * @param {KeyboardEvent} event
 */
export const isImeEvent = (event) => event.isComposing || event.keyCode === IME_KEY_CODE;

/**
 * Return whether Alt or Option is down. AltGr, which Windows reports as Ctrl+Alt, is excluded.
 * @param {KeyboardEvent} event
 */
export const isAltDown = (event) => event.altKey && !event.getModifierState("AltGraph");

/**
 * Return the digit of `event`'s key, if that is an unmodified number row key that types no digit.
 * @param {KeyboardEvent} event
 */
export function getNumberRowDigit(event) {
  const hasModifier = event.shiftKey || event.altKey || event.getModifierState("AltGraph");
  return hasModifier || !/^\D$/u.test(event.key) ? undefined : event.code.match(/^Digit(\d)$/)?.[1];
}

/**
 * Return the key under which `event` is looked up among the commands.
 * @param {KeyboardEvent} event
 */
export function getCommandKey(event) {
  const digit = getNumberRowDigit(event);
  if (!AZERTY_CHARACTERS[digit]?.includes(event.key)) return event.key;
  return listAnimalNames().some((name) => name.toLowerCase().startsWith(event.key))
    ? event.key
    : digit;
}

/**
 * Return the Latin letter of a Ctrl shortcut, by key position if the layout has another script.
 * @param {KeyboardEvent} event
 */
export function getShortcutLetter({ key, code }) {
  const isOtherScript = isLetter(key) && !/\p{Script=Latin}/u.test(key);
  return (isOtherScript ? code.replace(/^Key/, "") : key).toLowerCase();
}
