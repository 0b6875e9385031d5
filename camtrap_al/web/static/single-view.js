// The layout for one item, from a queue or enlarged from the grid. An annotation is saved immediately.

import { stepCount } from "./count.js";
import { MinimumDisplayTimer } from "./display-timer.js";
import { getElement, requestRender, setText } from "./dom.js";
import * as draft from "./draft.js";
import { buildImageUrl, isSettled } from "./image-cache.js";
import {
  canSaveWithoutImage,
  EMPTY,
  formatObservations,
  getDefaultObservations,
  getTargetFrame,
} from "./labels.js";
import { showPrompt } from "./prompt.js";
import { session } from "./session.js";
import { saveStep } from "./submission.js";
import * as viewer from "./viewer.js";

const OVERVIEW_SIDE = 480;
const MISSING_IMAGE_NOTICE =
  "Without its picture, a photo can only be answered Unknown, and keeps any label that it has.";

const displayTimer = new MinimumDisplayTimer();
/** @type {Item | null} */
let currentItem = null;
let prefersBurstScope = localStorage.getItem("scope") === "burst";
let isFrameScopeForced = false; // a burst-scope task is being annotated frame by frame

const isBurstScope = () =>
  currentItem.scope === "burst" ? !isFrameScopeForced : prefersBurstScope;
const isInputAllowed = () => displayTimer.hadElapsedAtLastPress && !session.pendingStepCount;

export const getCurrentItem = () => currentItem;
export const getTargetLabels = () => [
  (isBurstScope() ? getTargetFrame(currentItem) : viewer.getSelectedFrame()).label,
];
export const isReady = () => displayTimer.hasElapsed && !session.pendingStepCount;
export const canAnnotate = () =>
  isInputAllowed() && (viewer.isVisible() || viewer.isFileUnavailable());

/** Render `item`, and return the image URLs to load for it and for `upcomingItems`. */
export function renderView(
  item = session.state.items[0],
  upcomingItems = session.state.upcomingItems,
) {
  if (item.mediaId !== currentItem?.mediaId) isFrameScopeForced = false;
  currentItem = item;
  getElement("viewer").hidden = false;
  const urls = viewer.renderViewer(item, upcomingItems);
  const labels = item.frames.map((frame) => frame.label);
  const isLoaded = isSettled(viewer.getFrameUrl(getTargetFrame(item)));
  displayTimer.setContent(
    isLoaded ? JSON.stringify([session.state.pageNumber, item.mediaId, labels]) : null,
  );
  setText("scope-text", isBurstScope() ? `For the burst (${item.burstSize})` : "For this frame");
  getElement("scope").ariaPressed = String(isBurstScope());
  return urls;
}

export function hideView() {
  displayTimer.setContent(null);
  viewer.hideViewer();
}

export function getHint() {
  const { label, number } = getTargetFrame(currentItem);
  const frame = viewer.getSelectedFrame();
  if (currentItem.dispute) return "Click the answer that is right, or give your own.";
  if (frame.id !== currentItem.mediaId && !isBurstScope())
    return `Labelling frame ${frame.number}; frame ${number} is still asked.`;
  if (label) return `Labelled “${formatObservations(label.observations)}” by ${label.labeller}.`;
  if (currentItem.isHeldOut) return "This photo tests the model, so no guess is shown.";
  return isBurstScope() && currentItem.burstSize > 1
    ? "Your answer is for the whole burst. Name every species in it."
    : "";
}

/**
 * Display all of `frame`. Resolves to `scope` if the user confirms that it is empty, or else null.
 * @param {Frame} frame
 * @param {Scope} scope
 */
export const promptEmptyFrame = (frame, scope) =>
  showPrompt(
    "Is the whole frame empty?",
    [["Yes, it is empty", scope]],
    [viewer.getFrameUrl(frame)],
  );

/**
 * Display the frames of `item`, since an empty `frame` implies nothing about the others. Resolves to
 * the scope that the user declares empty, or to null.
 * @param {Item} item
 * @param {Frame} frame
 */
export function promptEmptyBurst(item, frame) {
  const urls = item.frames.map((burstFrame) => buildImageUrl(burstFrame, OVERVIEW_SIDE));
  const subsetText = urls.length < item.burstSize ? ` These are ${urls.length} of them.` : "";
  /** @type {[string, Scope][]} */
  const options = [
    [`Only frame ${frame.number} is empty`, "photo"],
    ["The whole burst is empty", "burst"],
  ];
  const isKeyFrame = item.isKeyFrame && frame.id === item.mediaId;
  return showPrompt(
    `Are all ${item.burstSize} frames empty?${subsetText}`,
    isKeyFrame ? options.reverse() : options,
    urls,
  );
}

export function showMissingImageNotice() {
  session.notice = MISSING_IMAGE_NOTICE;
  requestRender();
}

/**
 * Save `observations` with `scope`. Resolves to whether they were saved for the target frame.
 * @param {Observation[]} observations
 * @param {Scope} scope
 */
export async function submitAnnotation(observations, scope = isBurstScope() ? "burst" : "photo") {
  const [item, frame, { pageNumber }] = [currentItem, viewer.getSelectedFrame(), session.state];
  if (!viewer.isVisible() && !canSaveWithoutImage(item, observations)) {
    showMissingImageNotice();
    return false;
  }
  const wasBurstDisplayed =
    item.burstSize === 1 ||
    (item.isKeyFrame && frame.id === item.mediaId && viewer.isWholeBurstVisible());
  if (scope === "burst" && observations[0].species === EMPTY && !wasBurstDisplayed) {
    scope = await promptEmptyBurst(item, frame);
    if (!scope) return false;
  }
  const mediaId = scope === "burst" ? item.mediaId : frame.id;
  const isSaved = await saveStep({
    page: pageNumber,
    answers: [{ photo: mediaId, observations, scope }],
    seconds: displayTimer.elapsedSeconds,
  });
  if (isSaved && currentItem.mediaId === item.mediaId) {
    viewer.resetViewer();
    requestRender();
  }
  return isSaved && mediaId === item.mediaId;
}

/** Save the current item's label or prediction, with the draft's details. */
export function confirmSelection() {
  const [defaultObservations, { label }] = [
    getDefaultObservations(currentItem),
    getTargetFrame(currentItem),
  ];
  if (!defaultObservations || currentItem.dispute || !canAnnotate()) return;
  // The prediction applies only to the target frame.
  if (viewer.getSelectedFrame().id !== currentItem.mediaId && !isBurstScope()) return;
  if (label && !draft.isStarted())
    return currentItem.isAnnotated
      ? saveStep({ turn: true })
      : submitAnnotation(defaultObservations, label.scope);
  const observations = draft.addSpecies(
    defaultObservations.map(({ species }) => species).join(";"),
  );
  if (observations) submitAnnotation(observations);
}

export const skipSelection = () => isInputAllowed() && saveStep({ turn: true });
/** @type {(deltaX: number, deltaY: number) => void} */
export const handleArrowKey = (deltaX, deltaY) =>
  deltaY ? stepCount(-deltaY) : viewer.stepFrame(deltaX);
export const handleSpaceKey = viewer.togglePlayback;
export const resetView = viewer.resetViewer;

export function toggleScope() {
  if (currentItem.scope === "burst") isFrameScopeForced = !isFrameScopeForced;
  else prefersBurstScope = !prefersBurstScope;
  localStorage.setItem("scope", prefersBurstScope ? "burst" : "photo");
  requestRender();
}
