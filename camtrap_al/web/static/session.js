// The server's latest state for this tab, and the requests that change it. Requests are serialised,
// and the page advances only after the server has committed the label.

import { HttpError, postJson } from "./api.js";
import { computeTileCount, requestRender } from "./dom.js";
import { storeLogin } from "./login.js";
import { sleep } from "./utils.js";

const HEARTBEAT_INTERVAL_MS = 2000;
const POLL_INTERVAL_MS = 200;
const RETRY_DELAY_MS = 1000;
const SLOW_SAVE_THRESHOLD_MS = 1000;
const GATEWAY_STATUSES = [502, 503, 504];
const CONNECTION_LOST_MESSAGE =
  "The connection is lost. Every confirmed label is saved. If the program has stopped, start it again.";

export const session = {
  /** @type {TabView} */
  view: JSON.parse(sessionStorage.getItem("view")) ?? {},
  /** @type {TabState | null} */
  state: null,
  pendingStepCount: 0, // steps that await a response
  /** @type {string | null} */
  connectionWarning: null,
  /** @type {string | null} Banner text about input that was not saved. */
  notice: null,
};

/** @type {Promise<unknown>} */
let requestQueue = Promise.resolve();
/** @type {boolean | null} The result of the last sync. */
let isConnected = null;
let isRecovering = false;

/** @type {<Result>(sendRequest: () => Promise<Result>) => Promise<Result>} */
function enqueueRequest(sendRequest) {
  const result = requestQueue.then(sendRequest);
  requestQueue = result.catch(() => {});
  return result;
}

/** @param {TabView} view */
function storeView(view) {
  session.view = view;
  sessionStorage.setItem("view", JSON.stringify(view));
}

/**
 * Return whether the request may not have reached the server. A proxy's error has no details.
 * @param {unknown} error
 */
const isConnectionError = (error) =>
  !(error instanceof HttpError) ||
  (GATEWAY_STATUSES.includes(error.status) && !error.details.error);

/**
 * Append `text` to the banner, whose current text may be unread.
 * @param {string} text
 */
function appendNotice(text) {
  if (text && !session.notice?.includes(text))
    session.notice = [session.notice, text].filter(Boolean).join(" ");
}

/** @param {TabState | null} state */
function setState(state) {
  session.state = state;
  if (!state || (state.notice && !state.isTrusted)) dispatchEvent(new Event("permissionchange"));
}

/** @returns {Promise<void>} */
async function syncState() {
  const [view, wasConnected] = [session.view, isConnected];
  try {
    const state = await postJson("sync", { view, tile_count: computeTileCount() });
    storeLogin(state);
    if (view === session.view) {
      if (session.state?.items.length && state.pageNumber !== session.state.pageNumber)
        dispatchEvent(new Event("pagereplaced"));
      setState(state);
      dispatchEvent(new Event("synced"));
    }
    appendNotice(state.notice);
    [session.connectionWarning, isConnected] = [null, true];
  } catch (error) {
    session.connectionWarning = isConnectionError(error) ? CONNECTION_LOST_MESSAGE : error.message;
    isConnected = false;
    if (error.status === 401) setState(null);
    if (error.status === 400 && view === session.view && Object.keys(view).length) {
      appendNotice(error.message);
      setState(null);
      storeView({}); // otherwise every later sync would request the rejected view
      isConnected = wasConnected;
      return syncState();
    }
  }
  // The first sync counts even if it fails: an expired token can still deliver pending saves.
  if (wasConnected === null || (isConnected && !wasConnected))
    dispatchEvent(new Event("connected"));
  requestRender();
}

/**
 * Post `message` until the server responds, calling `onRetry` after each failure. Every step is
 * idempotent.
 * @param {string} endpoint
 * @param {object | undefined} message
 * @param {() => void} onRetry
 */
async function sendWithRetry(endpoint, message, onRetry) {
  for (;;) {
    try {
      return await postJson(endpoint, message);
    } catch (error) {
      const needsLogin = error.status === 401 && endpoint === "save";
      if (!needsLogin && !isConnectionError(error)) throw error;
      if (needsLogin) setState(null);
      session.connectionWarning = `${needsLogin ? error.message : CONNECTION_LOST_MESSAGE} Your last key is not confirmed yet: it is being sent again.`;
      onRetry();
      requestRender();
      await sleep(RETRY_DELAY_MS);
    }
  }
}

/**
 * Post `message` to `endpoint`, and apply the response. Resolves to the `HttpError`, if any.
 *
 * `onResponse` runs before the next request is sent. `summary` identifies the step in the banner if
 * it is rejected after a delay.
 * @param {string} endpoint
 * @param {object} [message]
 */
export async function sendStep(endpoint, message, { summary = "", onResponse = () => {} } = {}) {
  session.pendingStepCount++;
  if (!isRecovering) session.notice = null;
  let wasDelayed = isRecovering || Boolean(session.connectionWarning);
  function markDelayed() {
    wasDelayed = true;
  }
  const response = enqueueRequest(() =>
    sendWithRetry(endpoint, message, markDelayed).finally(onResponse),
  );
  queueMicrotask(requestRender); // after the request is sent, so that the server works concurrently
  const slowSaveTimeout = setTimeout(() => {
    session.connectionWarning ??= "Saving… Another command may be writing to the project.";
    requestRender();
  }, SLOW_SAVE_THRESHOLD_MS);
  const view = session.view;
  try {
    const state = await response;
    appendNotice(state.notice);
    if (!state.items || isRecovering) {
      await enqueueRequest(syncState); // the response has no state, or that of another view
    } else if (view === session.view) {
      setState(state);
      // The step may belong to another queue.
      if (endpoint === "undo" || endpoint === "redo") storeView(state.view);
    }
  } catch (error) {
    if (!(error instanceof HttpError)) throw error;
    const subject = wasDelayed && summary && !error.details.isWithheld ? `: ${summary}` : "";
    if (!error.details.name) appendNotice(`Not saved${subject}. ${error.message}`);
    await enqueueRequest(syncState);
    return error;
  } finally {
    clearTimeout(slowSaveTimeout);
    session.pendingStepCount--;
    if (isConnected || session.state) session.connectionWarning = null;
    requestRender();
  }
}

/**
 * Run `resendSteps`, during which the errors of all steps accumulate in the banner.
 * @param {() => Promise<void>} resendSteps
 */
export async function runRecovery(resendSteps) {
  isRecovering = true;
  try {
    await resendSteps();
  } finally {
    isRecovering = false;
  }
}

/**
 * Clear the displayed items, and request those of `view`.
 * @param {TabView} view
 */
export function setView(view) {
  storeView(view);
  session.notice = null;
  session.state = {
    ...session.state,
    items: [],
    upcomingItems: [],
    isQuerying: true,
    errorMessage: null,
    instruction: "",
    exampleFrame: null,
    targetSpecies: null,
  };
  requestRender();
  enqueueRequest(syncState);
}

/** Sync periodically, and more often while the tab waits for a batch or for statistics. */
export async function runHeartbeat() {
  addEventListener("pagehide", () => postJson("leave").catch(() => {})); // the server may be down
  addEventListener(
    "beforeunload",
    (event) => session.pendingStepCount && session.connectionWarning && event.preventDefault(),
  );
  addEventListener("forbidden", () => enqueueRequest(syncState));
  addEventListener("visibilitychange", () => document.hidden || enqueueRequest(syncState));
  for (;;) {
    await enqueueRequest(syncState);
    for (let elapsedMs = 0; elapsedMs < HEARTBEAT_INTERVAL_MS; elapsedMs += POLL_INTERVAL_MS) {
      await sleep(document.hidden ? HEARTBEAT_INTERVAL_MS : POLL_INTERVAL_MS);
      const { isQuerying, isComputingStatistics, items } = session.state ?? {};
      if (
        document.hidden ||
        (isQuerying && !items.length) ||
        (isComputingStatistics && (elapsedMs || !items.length))
      )
        break;
    }
  }
}
