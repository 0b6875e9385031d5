// General-purpose functions.

/** @type {(value: number, min: number, max: number) => number} */
export const clamp = (value, min, max) => Math.max(min, Math.min(value, max));

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** @param {number} fraction */
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;

/** @param {number} count */
export const formatCount = (count) => count.toLocaleString("en");

/** @type {(count: number, noun: string) => string} */
export const formatPlural = (count, noun) =>
  `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;
