// Key and button bindings. No command is a letter, since any letter can start a species name.

import * as actions from "./actions.js";
import * as attributes from "./attributes.js";
import * as browse from "./browse.js";
import { focusCount, getCountAction, stepCount } from "./count.js";
import { getElement, getTarget } from "./dom.js";
import * as gridView from "./grid-view.js";
import {
  getCommandKey,
  getNumberRowDigit,
  getShortcutLetter,
  isAltDown,
  isImeEvent,
  isLetter,
} from "./keyboard-layouts.js";
import { EMPTY, UNKNOWN } from "./labels.js";
import { getKeyBindings } from "./number-keys.js";
import { session } from "./session.js";
import { openSpeciesPicker } from "./species-picker.js";
import * as typeahead from "./typeahead.js";
import { adjustExposure, stepFrame, togglePlayback } from "./viewer.js";

/** @typedef {(event?: KeyboardEvent) => unknown} Action */
/** @typedef {[key: string | null, buttonId: string | null, action: Action]} Command */

const { guardLabelling, getLayoutView } = actions;

/** @type {(deltaX: number, deltaY: number) => Action} */
const createArrowAction = (deltaX, deltaY) =>
  guardLabelling((/** @type {KeyboardEvent} */ event) =>
    getLayoutView().handleArrowKey(deltaX, deltaY, event.shiftKey),
  );

/** @type {(number: number) => Command} */
const createNumberCommand = (number) => [`${number}`, null, () => actions.chooseNumberKey(number)];

/** @type {Command[]} */
const COMMANDS = [
  ["Enter", "save-page", actions.confirmInput],
  ["Escape", null, actions.cancelInput],
  ["0", "empty", () => actions.chooseSpecies(EMPTY)],
  [".", "unknown", () => actions.chooseSpecies(UNKNOWN)],
  [",", null, () => actions.chooseSpecies(UNKNOWN)], // the numpad's decimal key in many locales
  ["-", "skip", actions.skipSelection],
  ["Delete", null, actions.skipSelection],
  ["+", null, actions.addSpecies],
  ["*", null, guardLabelling(focusCount)],
  [";", null, guardLabelling(attributes.focusFirstField)],
  ["/", "scope", guardLabelling(() => getLayoutView().toggleScope())],
  ["=", "find-similar", actions.findSimilar],
  ["[", "decrease-exposure", () => adjustExposure(-0.5)],
  ["]", "increase-exposure", () => adjustExposure(0.5)],
  [" ", "enlarge", guardLabelling(() => getLayoutView().handleSpaceKey())],
  ["ArrowLeft", null, createArrowAction(-1, 0)],
  ["ArrowRight", null, createArrowAction(1, 0)],
  ["ArrowUp", null, createArrowAction(0, -1)],
  ["ArrowDown", null, createArrowAction(0, 1)],
  ["#", null, actions.toggleLayout],
  ["@", null, actions.openQueueList],
  ["%", "show-progress", () => actions.togglePanel("progress")],
  ["?", "show-help", actions.openHelp],
  [null, "add-species", actions.toggleMultipleSpecies],
  [null, "increment-count", () => stepCount(1)],
  [null, "decrement-count", () => stepCount(-1)],
  [null, "details", attributes.toggleFields],
  [null, "all-species", openSpeciesPicker],
  [null, "play", togglePlayback],
  [null, "previous-frame", () => stepFrame(-1)],
  [null, "next-frame", () => stepFrame(1)],
  [null, "previous-page", browse.openPreviousPage],
  [null, "undo", actions.undoStep],
  [null, "redo", actions.redoStep],
  [null, "unskip", actions.requeueSkipped],
  [null, "show-single", () => actions.openLayout("single")],
  [null, "show-grid", () => actions.openLayout("grid")],
  [null, "show-browse", actions.openBrowsing],
  [null, "show-recent", () => actions.togglePanel("recent")],
  ...[1, 2, 3, 4, 5, 6, 7, 8, 9].map(createNumberCommand),
];
const ACTIONS_BY_KEY = new Map(COMMANDS.map(([key, , action]) => [key, action]));
/** @type {Map<string, Action>} */
const TYPEAHEAD_ACTIONS_BY_KEY = new Map([
  ["Enter", actions.confirmInput],
  ["Escape", actions.cancelInput],
  ["Tab", typeahead.completeName],
  ["+", actions.addSpecies],
  // The list opens upwards, with the best match nearest the input.
  ["ArrowUp", () => typeahead.moveHighlight(1)],
  ["ArrowDown", () => typeahead.moveHighlight(-1)],
]);
const MODIFIER_KEYS = new Set(["Shift", "Alt", "AltGraph", "Control", "CapsLock", "NumLock"]);
const REPEATABLE_KEYS = /^(Arrow|[[\]]$)/;
// The second click of a double click on these would annotate the next item.
const SINGLE_CLICK_SELECTOR =
  "#choices button, #dispute-options button, #empty, #unknown, #skip, #save-page, #all-species, #recent button";
// With Alt these are system shortcuts: Alt+1 switches tabs, Alt+← goes back, Alt+0233 types "é".
// Other symbols remain commands, because a Mac types them with Option.
const RESERVED_WITH_ALT = /^([\d.,-]|\w{2,})$/;

const ignoreKey = () => {};

/** @type {(event: KeyboardEvent) => Action | null | undefined} */
function getShortcutAction(event) {
  if (typeahead.isTyping()) return null;
  /** @type {Record<string, Action | null>} */
  const actionsByLetter = {
    z: event.shiftKey ? actions.redoStep : actions.undoStep,
    y: actions.redoStep,
    a: getLayoutView() === gridView ? guardLabelling(gridView.selectAllTiles) : null,
  };
  return actionsByLetter[getShortcutLetter(event)];
}

/** @param {KeyboardEvent} event */
function focusSpeciesInput(event) {
  const [target, input] = [getTarget(event), getElement("species")];
  if (target !== input) target.blur(); // `input` cannot take the focus while the toolbar is hidden
  input.focus();
}

/**
 * Return the action for `event`, or a falsy value for the browser's default handling.
 * @param {KeyboardEvent} event
 * @returns {Action | null | undefined}
 */
function getAction(event) {
  const [{ key }, target] = [event, getTarget(event)];
  if (isImeEvent(event)) {
    if (!target.matches("input")) focusSpeciesInput(event);
    return null;
  }
  if (target.closest("#filters, #attributes"))
    return key === "Escape" || (key === "Enter" && !target.matches("button"))
      ? focusSpeciesInput
      : null;
  // Windows reports AltGr, which many keyboards need for brackets, as Ctrl with Alt.
  if (event.metaKey || (event.ctrlKey && !event.altKey)) return getShortcutAction(event);
  if (target.matches("button, select") && (key === "Enter" || key === " "))
    return event.repeat ? ignoreKey : null;
  if (MODIFIER_KEYS.has(key)) return null;
  if (target === getElement("count")) {
    const countAction = key === "Enter" ? focusSpeciesInput : getCountAction(event);
    if (countAction !== undefined) return countAction;
  }
  if (key !== "Tab") focusSpeciesInput(event);
  if (isAltDown(event) && RESERVED_WITH_ALT.test(key)) return null;
  if (typeahead.isTyping()) return TYPEAHEAD_ACTIONS_BY_KEY.get(key);
  const digit = getNumberRowDigit(event);
  if (digit && isLetter(key))
    typeahead.setNumberRowKey(key, [EMPTY, ...getKeyBindings()][Number(digit)]);
  return ACTIONS_BY_KEY.get(getCommandKey(event));
}

/** @param {KeyboardEvent} event */
function handleKeyDown(event) {
  if (getElement("help").open && event.key === "?") {
    event.preventDefault();
    if (!event.repeat) getElement("help").close();
    return;
  }
  if (getElement("prompt").open && event.repeat) event.preventDefault();
  if (!session.state || document.querySelector("dialog[open]")) return;
  const action = getAction(event);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || REPEATABLE_KEYS.test(event.key)) action(event);
}

export function addInputListeners() {
  addEventListener("keydown", handleKeyDown);
  // A click leaves the focus in the species input, so that the next Enter is not another click.
  addEventListener(
    "mousedown",
    (event) => getTarget(event).closest("button, #matches li") && event.preventDefault(),
  );
  addEventListener(
    "click",
    (event) =>
      event.detail > 1 &&
      getTarget(event).closest(SINGLE_CLICK_SELECTOR) &&
      event.stopPropagation(),
    true,
  );
  for (const [, buttonId, action] of COMMANDS)
    if (buttonId) getElement(buttonId).onclick = () => action();
  if (navigator.userAgent.includes("Mac")) getElement("undo-key").textContent = "⌘ Z";
}
