// The entry point. It renders the whole page from the session's state after every change.

import * as actions from "./actions.js";
import * as browse from "./browse.js";
import { drawBitmap } from "./canvas.js";
import { getElement, requestRender, setText, updateChildren } from "./dom.js";
import * as gridView from "./grid-view.js";
import { renderHeader } from "./header.js";
import { clearCache, requestImages } from "./image-cache.js";
import { addInputListeners } from "./keyboard.js";
import * as progress from "./progress.js";
import { renderPrompt } from "./prompt.js";
import * as recent from "./recent.js";
import { runHeartbeat, session } from "./session.js";
import * as singleView from "./single-view.js";
import { resendPendingSaves } from "./submission.js";
import { renderToolbar } from "./toolbar.js";
import { formatCount, formatPlural } from "./utils.js";

const EXPORT_HINT =
  "Press Ctrl+C in the window where the program runs, and it shows how to export the labels.";

function renderPage() {
  const { state } = session;
  const bannerText = session.connectionWarning ?? session.notice;
  getElement("banner").hidden = !bannerText;
  setText("banner", bannerText ?? "");
  const layoutView = actions.isLabelling() ? actions.getLayoutView() : null;
  const panel = state ? actions.activePanel : null;
  getElement("progress").hidden = panel !== "progress";
  getElement("recent").hidden = panel !== "recent";
  getElement("filters").hidden = !state || Boolean(panel) || !browse.isOpen();
  getElement("idle").hidden = !state || Boolean(layoutView || panel);
  getElement("toolbar").hidden = !layoutView;
  if (layoutView !== gridView) gridView.hideView();
  if (!layoutView) singleView.hideView();
  if (!state) {
    delete document.body.dataset.view;
    return requestImages(renderPrompt());
  }
  document.body.dataset.view = panel ?? state.layout;
  if (browse.isOpen()) browse.renderFilters();
  const headerUrls = renderHeader();
  requestImages([
    ...renderPrompt(),
    ...(layoutView ? renderItems(layoutView) : renderPanel(panel, state)),
    ...headerUrls,
  ]);
  document.body.dataset.ready = String(Boolean(layoutView?.isReady()));
}

/** @param {typeof gridView | typeof singleView} layoutView */
function renderItems(layoutView) {
  layoutView.renderView();
  renderToolbar();
  return layoutView.renderView(); // again, since the toolbar's height determines the image size
}

/** @type {(panel: actions.Panel | null, state: TabState) => string[]} */
function renderPanel(panel, state) {
  if (panel === "recent") return recent.renderPanel(actions.openMedia);
  if (panel === "progress")
    progress.renderPanel((species) => actions.openView({ queue: "find", species }));
  else renderIdleMessage(state);
  return [];
}

/** @param {TabState} state */
function renderIdleMessage(state) {
  const [title, text] = getIdleMessage(state);
  setText("idle-title", title);
  setText("idle-text", text);
  getElement("idle").classList.toggle("finished", title === "Finished");
}

/**
 * Return the title and the text that explain why `state` has no items.
 * @param {TabState} state
 */
function getIdleMessage(state) {
  const { progress: surveyProgress, embeddedCount, mediaCount, skippedCount, disputeCount } = state;
  if (browse.isOpen())
    return state.isQuerying ? ["", ""] : ["No photo matches", "Loosen a filter above."];
  if (surveyProgress && (embeddedCount < mediaCount || !mediaCount)) {
    return [
      "Getting photos ready…",
      `${formatCount(embeddedCount)} of ${formatPlural(mediaCount, "photo")} are embedded. Photos appear here as embedding goes on. If this number stands still, embedding has stopped and must be resumed.`,
    ];
  }
  if (state.errorMessage) return ["No photos to show", state.errorMessage];
  if (state.isQuerying || state.isComputingStatistics)
    return ["Choosing photos…", "The model is learning from the labels so far."];
  const isFinishQueue = (session.view.queue ?? state.queues[0]) === "finish";
  if (surveyProgress?.isFinished && isFinishQueue) {
    const closingText = state.isTrusted ? EXPORT_HINT : "Thank you.";
    const nextStep = disputeCount
      ? `An expert should settle ${formatPlural(disputeCount, "dispute")} before the labels are exported.`
      : closingText;
    return [
      "Finished",
      `All ${formatPlural(surveyProgress.burstCount, "burst")} are confirmed by a person or certified. ${nextStep}`,
    ];
  }
  if (surveyProgress && !skippedCount && isFinishQueue) {
    return [
      "Nothing for you just now",
      "The bursts that are left are with other people or tabs. Any that come free will appear here.",
    ];
  }
  if (skippedCount)
    return [
      "Only skipped photos are left",
      "Bring them back with the button above. If you see one and cannot tell what it shows, answer Unknown.",
    ];
  return ["Nothing left in this queue", state.instruction || "Choose another queue above."];
}

/** Remove every image from memory and from the document. The next render loads those permitted. */
function discardImages() {
  const dialog = getElement("prompt");
  if (dialog.open && getElement("prompt-frames").hasChildNodes())
    dialog.dispatchEvent(new Event("cancel"));
  clearCache();
  updateChildren(getElement("grid"), null, () => []);
  for (const canvas of document.querySelectorAll("canvas")) drawBitmap(canvas, undefined);
}

addEventListener("permissionchange", discardImages);
addEventListener("connected", resendPendingSaves);
addEventListener("render", renderPage);
addEventListener("resize", requestRender);
addInputListeners();
runHeartbeat();
