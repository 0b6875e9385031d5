// The annotation being entered: its count and attributes, and the groups that await another species.

import * as attributes from "./attributes.js";
import { renderCount } from "./count.js";
import * as details from "./details.js";
import { getElement, requestRender, setText } from "./dom.js";
import { EMPTY, formatObservations } from "./labels.js";
import { showNotice } from "./notice.js";
import { showPrompt } from "./prompt.js";
import * as typeahead from "./typeahead.js";

/** @type {Observation[]} */
let pendingGroups = [];
let isAppendMode = false; // the next species joins `pendingGroups` and does not end the annotation

export const getPendingGroups = () => (pendingGroups.length ? pendingGroups : null);
export const isMultiSpecies = () => isAppendMode || pendingGroups.length > 0;
export const isStarted = () => isMultiSpecies() || details.hasEdits() || typeahead.isTyping();
export const hasOnlyDetails = () =>
  details.hasEdits() && !isMultiSpecies() && !typeahead.isTyping();

/**
 * Return `groups` with the values of `groupDetails` on the first, and its cleared fields on all.
 * @param {Observation[]} groups
 * @param {GroupDetails} groupDetails
 */
export const applyDetails = (groups, groupDetails) =>
  groups.map((group, index) =>
    addDetails(group, index ? { cleared: groupDetails.cleared } : groupDetails),
  );

/**
 * Return one group for each distinct name in `names`, with `groupDetails` applied.
 * @param {string[]} names
 * @param {GroupDetails} groupDetails
 */
export const buildGroups = (names, groupDetails) =>
  applyDetails(
    [...new Set(names)].map((species) => ({ species })),
    groupDetails,
  );

/**
 * Add the species in `text`, as "fox;deer". Return the observations, or null if more must follow.
 * @param {string} text
 * @returns {Observation[] | null}
 */
export function addSpecies(text) {
  if (text === EMPTY && pendingGroups.length) {
    showNotice(
      `Empty cannot be added to ${formatObservations(pendingGroups)}. Press Enter to save that, or Esc to start again.`,
    );
    return null;
  }
  const names = text
    .split(";")
    .map((part) => part.trim())
    .filter(Boolean);
  // The server keeps the details of a repeated species. A correction inherits those of the species
  // that it replaces.
  const isCorrection = text !== EMPTY && !isMultiSpecies() && !names.some(details.isStoredSpecies);
  const groups = buildGroups(
    names,
    details.getGroupDetails(isCorrection ? [details.COUNT, ...attributes.getVisibleNames()] : []),
  );
  const observations = [
    ...pendingGroups,
    ...groups.map((group, index) => ({ ...group, inherits: isCorrection && !index })),
  ];
  if (!isAppendMode || text === EMPTY) return observations;
  clearDraft();
  pendingGroups = observations;
  requestRender();
  return null;
}

/** Resolve to the pending groups with the edited details, or to null if the prompt is cancelled. */
export async function finishPendingGroups() {
  if (!details.hasEdits()) return pendingGroups;
  const [lastGroup, groupDetails] = [pendingGroups.at(-1), details.getGroupDetails()];
  const candidates = [
    [...pendingGroups, { species: lastGroup.species, ...groupDetails }],
    pendingGroups.with(-1, addDetails(lastGroup, groupDetails)),
  ];
  const hasDetails = formatObservations([lastGroup]) !== lastGroup.species;
  if (!hasDetails) candidates.reverse();
  return showPrompt(
    "The last details have no species. Which answer do you mean?",
    candidates.map((groups) => [formatObservations(groups), groups]),
  );
}

/**
 * Return a copy of `group` with `count` and `attributes` set, and the fields in `cleared` removed.
 * @param {Observation} group
 * @param {GroupDetails} groupDetails
 * @returns {Observation}
 */
function addDetails(group, { count, attributes: values, cleared }) {
  const retainedValues = Object.entries(group.attributes ?? {}).filter(
    ([name]) => !cleared.includes(name),
  );
  return {
    species: group.species,
    count: count ?? (cleared.includes(details.COUNT) ? null : group.count),
    attributes: { ...Object.fromEntries(retainedValues), ...values },
    cleared: [...(group.cleared ?? []), ...cleared],
  };
}

/** Set whether the next species is appended to the pending groups. The default toggles it. */
export function setAppendMode(isEnabled = !isAppendMode) {
  isAppendMode = isEnabled;
  requestRender();
}

export function clearDraft() {
  [pendingGroups, isAppendMode] = [[], false];
  details.clearEdits();
  typeahead.clearInput();
}

/**
 * Clear the draft. If one was started, show `notice`.
 * @param {string} notice
 */
export function discardDraft(notice) {
  if (isStarted()) showNotice(notice);
  clearDraft();
}

/**
 * Restore rejected `observations` as the draft, unless another draft has been started.
 * @param {Observation[]} observations
 */
export function restoreDraft(observations) {
  const [{ species, cleared }] = observations;
  if (!isStarted() && (formatObservations(observations) !== species || cleared?.length))
    pendingGroups = observations;
}

export function getHint() {
  if (pendingGroups.length)
    return `So far: ${formatObservations(pendingGroups)}. Give the next species, or press Enter.`;
  if (isAppendMode) return "Give the first species.";
  return (
    typeahead.getHint() ||
    (hasOnlyDetails()
      ? "The details are not saved yet. Give the species, or press Enter for the one shown."
      : "")
  );
}

/**
 * Render the fields for `item`. `labels` are those of the media that the annotation applies to.
 * @param {Item} item
 * @param {(Label | null)[]} labels
 */
export function renderDraft(item, labels) {
  setText("add-species-text", isMultiSpecies() ? "Cancel two" : "Two species");
  getElement("add-species").ariaPressed = String(isMultiSpecies());
  details.setStoredLabels(isMultiSpecies() ? [] : labels);
  renderCount();
  attributes.renderFields(item);
}
