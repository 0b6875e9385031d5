// The fields for sex, life stage and the project's other attributes. They apply to the next species.

import * as details from "./details.js";
import { createElement, getElement, requestRender, updateChildren } from "./dom.js";
import { isLetter } from "./keyboard-layouts.js";
import { formatProbability } from "./labels.js";
import { session } from "./session.js";

/** @typedef {HTMLInputElement | HTMLSelectElement} Field */

const container = getElement("attributes");
let isOpen = localStorage.getItem("details") === "open";

const listFields = () => /** @type {Field[]} */ ([...container.querySelectorAll("[name]")]);
export const getVisibleNames = () => (isOpen ? listFields().map(({ name }) => name) : []);

/** @param {boolean} shouldOpen */
function setOpen(shouldOpen) {
  isOpen = shouldOpen;
  localStorage.setItem("details", isOpen ? "open" : "closed");
  if (!isOpen) details.clearEdits(listFields().map(({ name }) => name));
  requestRender();
}

export const toggleFields = () => setOpen(!isOpen);

export function focusFirstField() {
  setOpen(true);
  listFields()[0]?.focus();
}

/** @param {Item} item */
export function renderFields(item) {
  const { attributeFields } = session.state;
  container.hidden = !isOpen;
  getElement("details").ariaPressed = String(isOpen);
  // A rebuild would take the focus from the field that is being edited.
  if (!container.contains(document.activeElement))
    updateChildren(container, attributeFields, () => attributeFields.map(createField));
  for (const field of listFields()) {
    details.renderValue(field, field.name);
    field.classList.toggle("edited", details.isEdited(field.name));
    const placeholder = getPlaceholder(item, field.name);
    if (field instanceof HTMLInputElement) field.placeholder = placeholder;
    else if (field.options[0].text !== placeholder) field.options[0].text = placeholder;
  }
}

/** @type {(item: Item, name: string) => string} */
function getPlaceholder(item, name) {
  const mixedValues = details.getMixedValues(name);
  if (mixedValues.length) return `mixed: ${mixedValues.join(", ")}`;
  // A prediction is only displayed. It is saved if the user chooses that value.
  const [value, probability] = item.attributePredictions[name] ?? [];
  return value ? `guess: ${value}, ${formatProbability(probability)}` : "";
}

/** @param {AttributeField} field */
function createField({ name, values, isEnumerated }) {
  const title = name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");
  const options = values.map((value) => new Option(value));
  if (isEnumerated)
    return createElement(
      "label",
      {},
      title,
      createElement("select", { name }, new Option("", ""), ...options),
    );
  const input = createElement("input", { name, autocomplete: "off" });
  input.setAttribute("list", `values of ${name}`);
  return createElement(
    "label",
    {},
    title,
    input,
    createElement("datalist", { id: `values of ${name}` }, ...options),
  );
}

container.oninput = (event) => {
  const field = /** @type {Field} */ (event.target);
  details.setValue(field.name, field.value);
};

container.onkeydown = (event) => {
  const { key, ctrlKey, metaKey } = event;
  const field = /** @type {Field} */ (event.target);
  const isSelect = field instanceof HTMLSelectElement;
  // Neither a select nor a blank field with mixed values fires an input event for these keys.
  if (details.isDeleteKey(key) && (isSelect || !field.value))
    return details.setValue(field.name, "");
  if (!isSelect || ctrlKey || metaKey || !isLetter(key)) return;
  // A letter selects the next value that starts with it. Firefox would append it to the last letter.
  event.preventDefault();
  const matches = [...field.options].filter(({ value }) =>
    value.toLowerCase().startsWith(key.toLowerCase()),
  );
  const nextOption = matches.find(({ index }) => index > field.selectedIndex) ?? matches[0];
  if (nextOption) details.setValue(field.name, nextOption.value);
};
