// Saves that the server has not acknowledged. They are in localStorage, so they survive a reload or a
// closed tab, and each has its own key, so tabs never overwrite each other's.

import { getIdentity } from "./login.js";

/** @typedef {{identity: string, time: number, message: SaveMessage, summary: string}} OutboxEntry */

const KEY_PREFIX = "outbox ";

const claimedKeys = new Set(); // of the entries that this tab is sending
let latestTime = 0;

/** @param {OutboxEntry} entry */
const getKey = ({ message }) => KEY_PREFIX + message.request_id;

/**
 * Store `message` for this tab's user, with a `summary` for the banner, and return the entry.
 * @param {SaveMessage} message
 * @param {string} summary
 */
export function addEntry(message, summary) {
  latestTime = Math.max(Date.now(), latestTime + 1);
  const entry = { identity: getIdentity(), time: latestTime, message, summary };
  if (message.answers.length) localStorage.setItem(getKey(entry), JSON.stringify(entry));
  claimedKeys.add(getKey(entry));
  return entry;
}

/** @param {OutboxEntry} entry */
export function removeEntry(entry) {
  localStorage.removeItem(getKey(entry));
  claimedKeys.delete(getKey(entry));
}

/**
 * Return this user's entries that this tab is not yet sending, the oldest first.
 * @returns {OutboxEntry[]}
 */
export function claimEntries() {
  const entries = Object.entries(localStorage)
    .filter(([key]) => key.startsWith(KEY_PREFIX) && !claimedKeys.has(key))
    .map(([, text]) => JSON.parse(text))
    .filter(({ identity }) => identity === getIdentity());
  for (const entry of entries) claimedKeys.add(getKey(entry));
  return entries.sort((first, second) => first.time - second.time);
}
