// The bindings of number keys to species. They are stable, so that the user can memorise them.

import { requestRender } from "./dom.js";
import { isAnimal } from "./labels.js";
import { session } from "./session.js";

export const NUMBER_KEY_COUNT = 9;

const getStorageKey = () => `keys ${session.state.projectKey} ${session.state.labeller}`;
export const listAnimalNames = () =>
  session.state.speciesCounts.map(([name]) => name).filter(isAnimal);

/** Return the species of each key, or null. A free key gets the most frequent unbound species. */
export function getKeyBindings() {
  const storedJson = localStorage.getItem(getStorageKey());
  /** @type {(string | null)[]} */
  const storedBindings = JSON.parse(storedJson) ?? Array(NUMBER_KEY_COUNT).fill(null);
  const names = listAnimalNames();
  const unboundNames = names.filter((name) => !storedBindings.includes(name));
  const bindings = storedBindings.map((name) =>
    names.includes(name) ? name : (unboundNames.shift() ?? null),
  );
  if (JSON.stringify(bindings) !== storedJson)
    localStorage.setItem(getStorageKey(), JSON.stringify(bindings));
  return bindings;
}

/**
 * Bind key `number` to species `name`. If `name` had a key, the two species swap keys.
 * @param {string} name
 * @param {number} number
 */
export function bindKey(name, number) {
  const bindings = getKeyBindings();
  const previousIndex = bindings.indexOf(name);
  if (previousIndex >= 0) bindings[previousIndex] = bindings[number - 1];
  bindings[number - 1] = name;
  localStorage.setItem(getStorageKey(), JSON.stringify(bindings));
  requestRender();
}
