// The buttons below the media.

import * as actions from "./actions.js";
import { createElement, getElement, insertWordBreaks, setText, updateChildren } from "./dom.js";
import * as draft from "./draft.js";
import {
  EMPTY,
  formatObservations,
  formatProbability,
  getDefaultObservations,
  getProbability,
  getTargetFrame,
  UNKNOWN,
} from "./labels.js";
import { getKeyBindings, listAnimalNames } from "./number-keys.js";
import { session } from "./session.js";
import { renderSpeciesPicker } from "./species-picker.js";
import * as typeahead from "./typeahead.js";

const NO_SPECIES_HINT =
  "Type the first species and press Enter. Each one that you name gets a number key here.";

export function renderToolbar() {
  const layoutView = actions.getLayoutView();
  const item = layoutView.getCurrentItem();
  const isSingle = session.state.layout === "single";
  const bindings = getKeyBindings();
  const defaultObservations = isSingle && !item.dispute ? getDefaultObservations(item) : null;
  const probabilities = isSingle ? item.probabilities : [];
  const probability =
    defaultObservations && !getTargetFrame(item).label
      ? getProbability(item, defaultObservations[0].species)
      : null;
  getElement("toolbar").classList.toggle("held-out", isSingle && item.isHeldOut);
  getElement("page-buttons").hidden = isSingle;
  getElement("skip").hidden = Boolean(session.view.media_ids);
  updateChildren(
    getElement("choices"),
    [bindings, isSingle, defaultObservations, probabilities, probability, !item.dispute],
    () => [
      ...(isSingle && (defaultObservations || bindings.some(Boolean)) && !item.dispute
        ? [createConfirmButton(defaultObservations, probability)]
        : []),
      ...bindings.flatMap((name, index) =>
        name ? [createNumberButton(name, index + 1, getProbability({ probabilities }, name))] : [],
      ),
      ...(bindings.some(Boolean)
        ? []
        : [createElement("p", { className: "muted" }, NO_SPECIES_HINT)]),
    ],
  );
  typeahead.renderMatches(
    [...new Set([...probabilities.map(([name]) => name), ...listAnimalNames(), EMPTY, UNKNOWN])],
    actions.chooseSpecies,
  );
  const disputedLabels = item.dispute ?? [];
  updateChildren(getElement("dispute-options"), disputedLabels, () =>
    disputedLabels.map(createDisputeButton),
  );
  renderSpeciesPicker(actions.chooseSpecies);
  draft.renderDraft(item, layoutView.getTargetLabels());
  setText("hint", draft.getHint() || layoutView.getHint());
  getElement("hint").classList.toggle(
    "warning",
    Boolean(draft.getHint()) || (isSingle && item.isAnnotated),
  );
}

/** @type {(observations: Observation[] | null, probability: number | null) => HTMLElement} */
function createConfirmButton(observations, probability) {
  return createElement(
    "button",
    { id: "confirm", disabled: !observations, onclick: () => actions.confirmInput() },
    createElement("kbd", {}, "Enter"),
    createElement(
      "span",
      {},
      ...insertWordBreaks(observations ? formatObservations(observations) : "No guess"),
    ),
    createElement("small", {}, probability ? formatProbability(probability) : ""),
  );
}

/** @param {Label} label */
function createDisputeButton({ labeller, observations }) {
  const onclick = () => actions.resolveDispute(observations);
  return createElement(
    "button",
    { onclick },
    createElement("small", {}, labeller),
    formatObservations(observations),
  );
}

/** @type {(name: string, number: number, probability?: number) => HTMLElement} */
function createNumberButton(name, number, probability) {
  const title = probability ? `${name}, ${formatProbability(probability)}` : name;
  const button = createElement(
    "button",
    { className: "number", title, onclick: () => actions.chooseSpecies(name) },
    createElement("kbd", {}, String(number)),
    createElement("span", {}, ...insertWordBreaks(name)),
  );
  button.style.setProperty("--probability", String(probability ?? 0));
  return button;
}
