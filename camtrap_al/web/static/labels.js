// Label formatting, and the observations that a confirmation saves.

import { formatPercent } from "./utils.js";

export const EMPTY = "empty";
export const UNKNOWN = "unknown";

/** @param {Observation} observation */
function formatObservation({ species, count, attributes = {} }) {
  const attributeText = Object.values(attributes).join(", ");
  return `${species}${count ? ` ×${count}` : ""}${attributeText && ` (${attributeText})`}`;
}

/** @param {Observation[]} observations */
export const formatObservations = (observations) => observations.map(formatObservation).join(" + ");

/** @param {number} probability */
export const formatProbability = (probability) =>
  probability > 0.99 ? ">99%" : formatPercent(probability);

/** @param {string} name */
export const isAnimal = (name) => name !== EMPTY && name !== UNKNOWN;

/**
 * Return the frame of `item` that its task refers to.
 * @param {Item} item
 */
export const getTargetFrame = (item) => item.frames[item.targetIndex];

/** @type {(item: Pick<Item, "probabilities">, name: string) => number | undefined} */
export const getProbability = (item, name) =>
  item.probabilities.find(([species]) => species === name)?.[1];

/**
 * Return the observations of the label of `item`, or else its prediction, or else null.
 * @param {Item} item
 * @returns {Observation[] | null}
 */
export function getDefaultObservations(item) {
  const predictions = item.predictedSpecies.map((species) => ({ species }));
  return getTargetFrame(item).label?.observations ?? (predictions.length ? predictions : null);
}

/**
 * Return whether `observations` may be saved for `item` although its file is unavailable.
 * @param {Item} item
 * @param {Observation[]} observations
 */
export function canSaveWithoutImage(item, observations) {
  return (
    observations.every(({ species }) => species === UNKNOWN) &&
    Boolean(item.dispute || !getTargetFrame(item).label)
  );
}
