// The commands behind the keys and buttons.

import * as browse from "./browse.js";
import * as details from "./details.js";
import { getElement, requestRender } from "./dom.js";
import * as draft from "./draft.js";
import * as gridView from "./grid-view.js";
import { getKeyBindings } from "./number-keys.js";
import * as progress from "./progress.js";
import * as recent from "./recent.js";
import { sendStep, session, setView } from "./session.js";
import * as singleView from "./single-view.js";
import * as typeahead from "./typeahead.js";

/** @typedef {"progress" | "recent"} Panel A view that covers the media. */
/** @typedef {<Args extends unknown[]>(action: (...args: Args) => unknown) => (...args: Args) => unknown} Guard */

/** @type {Panel | null} */
export let activePanel = null;
/** @type {TabView} The view to restore when browsing ends. */
let lastQueueView = {};

export const getLayoutView = () => (session.state.layout === "grid" ? gridView : singleView);
export const isLabelling = () => !activePanel && session.state?.items.length > 0;

/** @type {Guard} Wrap `action` so that it runs only while a page of items is displayed. */
export const guardLabelling =
  (action) =>
  (...args) =>
    isLabelling() && action(...args);

/** @type {Guard} Wrap `action` so that it runs only after the minimum display time. */
const guardAnnotation = (action) =>
  guardLabelling((...args) => getLayoutView().canAnnotate() && action(...args));

export const chooseSpecies = guardAnnotation((/** @type {string} */ name) => {
  const observations = draft.addSpecies(name);
  if (observations) getLayoutView().submitAnnotation(observations);
});

/** Submit `observations`, one label of a dispute, with any edited details. */
export const resolveDispute = guardAnnotation((/** @type {Observation[]} */ observations) =>
  getLayoutView().submitAnnotation(draft.applyDetails(observations, details.getGroupDetails())),
);

export const chooseNumberKey = guardAnnotation((/** @type {number} */ number) => {
  const name = getKeyBindings()[number - 1];
  if (name) chooseSpecies(name);
});

export const confirmInput = guardAnnotation(async () => {
  if (typeahead.isTyping()) return typeahead.resolveName(chooseSpecies);
  if (!draft.getPendingGroups()) return getLayoutView().confirmSelection();
  const observations = await draft.finishPendingGroups();
  if (observations) getLayoutView().submitAnnotation(observations);
});

export const addSpecies = guardAnnotation(() => {
  if (!typeahead.isTyping()) return draft.setAppendMode();
  typeahead.resolveName((name) => {
    draft.setAppendMode(true);
    chooseSpecies(name);
  });
});

export const toggleMultipleSpecies = () => (draft.isMultiSpecies() ? cancelInput() : addSpecies());
export const skipSelection = guardLabelling(() => getLayoutView().skipSelection());

/** Open the similarity search. Not for a held-out item: the results would reveal its prediction. */
export const findSimilar = guardLabelling(() => {
  const { isHeldOut, mediaId } = getLayoutView().getCurrentItem();
  if (!isHeldOut) openView({ queue: "like", example_id: mediaId });
});

export function requeueSkipped() {
  if (session.pendingStepCount) return;
  draft.clearDraft();
  sendStep("unskip");
}

/**
 * @param {"undo" | "redo"} endpoint
 * @param {number | null} stepNumber
 */
function navigateHistory(endpoint, stepNumber) {
  if (session.pendingStepCount || !stepNumber) return;
  leaveView();
  sendStep(endpoint, { step_number: stepNumber });
}

export const undoStep = () => navigateHistory("undo", session.state?.undoStep);
export const redoStep = () => navigateHistory("redo", session.state?.redoStep);

/** Close the panel and clear the draft, which belongs to the items being replaced. */
function leaveView() {
  activePanel = null;
  draft.clearDraft();
  if (!browse.isOpen()) lastQueueView = session.view;
}

/** @param {TabView} view */
export function openView(view) {
  leaveView();
  setView(view);
}

export function openBrowsing() {
  leaveView();
  browse.startBrowsing();
}

/** @param {number[]} mediaIds */
export function openMedia(mediaIds) {
  leaveView();
  browse.showMedia(mediaIds);
}

export function openQueueList() {
  getElement("queue").focus();
  getElement("queue").showPicker?.();
}

/** @param {Layout} layout */
export function openLayout(layout) {
  if (browse.isOpen()) return openView(lastQueueView);
  if (layout === session.state.layout) return togglePanel(activePanel);
  // A null layout lets the server choose one for each page again.
  openView({ ...session.view, layout: layout === session.state.defaultLayout ? null : layout });
}

export const toggleLayout = () => openLayout(session.state.layout === "grid" ? "single" : "grid");

/** @param {Panel | null} panel */
export function togglePanel(panel) {
  if (panel === "progress" && !session.state.isTrusted) return;
  activePanel = activePanel === panel ? null : panel;
  if (activePanel) ({ progress, recent })[activePanel].refreshPanel();
  requestRender();
}

/** Close the panel, or else clear the draft, or else reset the view. */
export function cancelInput() {
  if (activePanel) activePanel = null;
  else if (draft.isStarted()) draft.clearDraft();
  else if (isLabelling()) getLayoutView().resetView();
  session.notice = null;
  requestRender();
}

export const openHelp = () => getElement("help").showModal();

addEventListener("pagereplaced", () =>
  draft.discardDraft(
    "The photos changed while you were away, so your unfinished answer was cleared.",
  ),
);
