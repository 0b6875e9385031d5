// The dialog that lists every species, for mouse input and for binding number keys.

import { createElement, getElement, updateChildren } from "./dom.js";
import { bindKey, getKeyBindings, listAnimalNames, NUMBER_KEY_COUNT } from "./number-keys.js";

export const openSpeciesPicker = () => getElement("picker").showModal();

/** @param {(name: string) => unknown} onChoice */
export function renderSpeciesPicker(onChoice) {
  const names = listAnimalNames().sort((first, second) => first.localeCompare(second));
  const bindings = getKeyBindings();
  updateChildren(getElement("picker-rows"), [names, bindings], () =>
    names.map((name) => createRow(name, bindings.indexOf(name) + 1, onChoice)),
  );
}

/** @type {(name: string, boundNumber: number, onChoice: (name: string) => unknown) => HTMLElement} */
function createRow(name, boundNumber, onChoice) {
  const options = Array.from({ length: NUMBER_KEY_COUNT + 1 }, (_, number) =>
    createElement(
      "option",
      { value: String(number), disabled: !number, selected: number === boundNumber },
      String(number || "–"),
    ),
  );
  const select = createElement("select", { ariaLabel: `Key for ${name}` }, ...options);
  select.onchange = () => bindKey(name, Number(select.value));
  function handleClick() {
    getElement("picker").close();
    onChoice(name);
  }
  return createElement("li", {}, createElement("button", { onclick: handleClick }, name), select);
}
