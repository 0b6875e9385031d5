// The grid layout. A correction is saved immediately; Enter confirms all other tiles as one step.
// An annotation does not move the selection, so a repeated key or a late count stays with its tile.

import * as browse from "./browse.js";
import * as details from "./details.js";
import { MinimumDisplayTimer } from "./display-timer.js";
import { computeColumnCount, getElement, requestRender, setText, updateChildren } from "./dom.js";
import * as draft from "./draft.js";
import { isSettled } from "./image-cache.js";
import {
  canSaveWithoutImage,
  EMPTY,
  formatObservations,
  formatProbability,
  getDefaultObservations,
  getProbability,
  getTargetFrame,
} from "./labels.js";
import { showNotice } from "./notice.js";
import { session } from "./session.js";
import * as singleView from "./single-view.js";
import { saveStep } from "./submission.js";
import * as tiles from "./tiles.js";
import { clamp, formatPlural } from "./utils.js";

const SELECTION_NOTICE =
  "The selection moved, so your unfinished answer was cleared. Select the tile first, then answer.";
const MIN_CELL_COUNT = 6; // limits the tile size on a short page

const grid = getElement("grid");
const pageTimer = new MinimumDisplayTimer();
const lastChangeTimer = new MinimumDisplayTimer();
const lastAnnotationTimer = new MinimumDisplayTimer(); // runs until the selection changes
let pendingSave = Promise.resolve(true);
/** @type {number | null} */
let pageNumber = null;
let columnCount = 1;
let cursorIndex = 0;
let anchorIndex = 0;
/** @type {Set<number>} */
let selectedIndices = new Set();
let isEnlarged = false;

const getItems = () => session.state.items;
/** @param {Set<number>} indices */
const getItemsAt = (indices) => getItems().filter((_, index) => indices.has(index));

/**
 * Return whether a page confirmation omits `item`. A dispute needs an explicit annotation.
 * @param {Item} item
 */
const needsInput = (item) => item.isSkipped || item.dispute || !getDefaultObservations(item);
const listConfirmableItems = () =>
  getItems().filter((item) => !item.isAnnotated && !needsInput(item) && tiles.isVisible(item));

export const getCurrentItem = () => getItems()[cursorIndex];
export const isReady = () => (isEnlarged ? singleView.isReady() : lastChangeTimer.hasElapsed);
export const getTargetLabels = () =>
  isEnlarged
    ? singleView.getTargetLabels()
    : getItemsAt(selectedIndices).map((item) => getTargetFrame(item).label);

/** A repeated last key must not replace the annotation that it ended, such as one of two species. */
const isRepeatedPress = () =>
  !lastAnnotationTimer.hasContent(null) &&
  !lastAnnotationTimer.hadElapsedAtLastPress &&
  !draft.isStarted();
export const canAnnotate = () =>
  isEnlarged ? singleView.canAnnotate() : pageTimer.hadElapsedAtLastPress && !isRepeatedPress();

/** Render the grid or its enlarged item, and return the image URLs to load, in priority order. */
export function renderView() {
  if (pageNumber !== session.state.pageNumber) {
    [pageNumber, cursorIndex, anchorIndex, selectedIndices] = [
      session.state.pageNumber,
      0,
      0,
      new Set([0]),
    ];
    isEnlarged = browse.isOpen() && getItems().length === 1;
    tiles.stopPreview();
    lastAnnotationTimer.setContent(null);
    draft.discardDraft("The photos changed, so your unfinished answer was cleared.");
  }
  const pageUrls = getItems().flatMap(tiles.getTileUrls);
  const isLoaded = pageUrls.every(isSettled);
  pageTimer.setContent(isLoaded || pageTimer.hasContent(pageNumber) ? pageNumber : null);
  lastChangeTimer.setContent(
    isLoaded && !isEnlarged && !session.pendingStepCount ? pageNumber : null,
  );
  renderButtons();
  grid.hidden = isEnlarged;
  if (isEnlarged)
    return [
      ...singleView.renderView(
        getCurrentItem(),
        getItems().slice(cursorIndex + 1, cursorIndex + 2),
      ),
      ...pageUrls,
    ];
  singleView.hideView();
  setText("scope-text", "Whole frames");
  getElement("scope").ariaPressed = String(tiles.isFullFrameMode());
  renderTiles();
  return [
    ...pageUrls,
    ...tiles.getPreviewUrls(),
    ...session.state.upcomingItems.flatMap(tiles.getTileUrls),
  ];
}

export function hideView() {
  grid.hidden = true;
  pageTimer.setContent(null);
  lastChangeTimer.setContent(null);
  tiles.stopPreview();
}

function getSaveButtonText() {
  if (draft.isStarted()) return "Save";
  if (isEnlarged) return "Next photo";
  const confirmableCount = listConfirmableItems().length;
  return confirmableCount && !browse.isOpen() ? `Confirm ${confirmableCount}` : "Next page";
}

function renderButtons() {
  const isLastPage = browse.isOpen() && !browse.hasNextPage();
  setText("save-text", getSaveButtonText());
  getElement("save-page").disabled =
    !draft.isStarted() &&
    (isEnlarged ? cursorIndex === getItems().length - 1 : isLastPage || !isReady());
  setText("enlarge", isEnlarged ? "Back to grid" : "Enlarge");
  getElement("previous-page").hidden = !browse.isOpen();
  getElement("previous-page").disabled = isEnlarged || !browse.hasPreviousPage();
}

function renderTiles() {
  const items = getItems();
  const cellCount = Math.max(items.length, MIN_CELL_COUNT);
  columnCount = computeColumnCount(grid, cellCount, 1.1);
  grid.style.setProperty("--columns", String(columnCount));
  grid.style.setProperty("--rows", String(Math.ceil(cellCount / columnCount)));
  updateChildren(grid, [pageNumber, items.map((item) => item.mediaId)], () =>
    items.map((item, index) =>
      tiles.createTile(item, {
        onclick: (event) => handleTileClick(index, event),
        ondblclick: handleSpaceKey,
      }),
    ),
  );
  const species = [...new Set(items.map((item) => item.predictedSpecies[0]))];
  items.forEach((item, index) => {
    const tile = /** @type {HTMLElement} */ (grid.children[index]);
    // The shade alternates where the predicted species changes.
    tile.dataset.shade = String(
      browse.isOpen() ? 0 : species.indexOf(item.predictedSpecies[0]) % 2,
    );
    tile.ariaSelected = String(selectedIndices.has(index));
    tile.className = item.isAnnotated
      ? "annotated"
      : needsInput(item) || tiles.getErrorMessage(item)
        ? "needs-input"
        : "";
    tiles.renderTile(tile, item, getCaption(item));
  });
}

/**
 * Return the primary and the secondary text of the caption of `item`.
 * @param {Item} item
 */
function getCaption(item) {
  const [observations, { label }] = [getDefaultObservations(item), getTargetFrame(item)];
  if (tiles.getErrorMessage(item)) return ["no picture", ""];
  if (item.isSkipped) return ["skipped", ""];
  if (!observations) return [item.isHeldOut ? "held out" : "no guess", ""];
  const text = formatObservations(observations);
  if (!label) {
    const probability = getProbability(item, item.predictedSpecies[0]);
    return [text, item.isAccepted ? "accepted" : probability ? formatProbability(probability) : ""];
  }
  if (item.dispute?.length > 1) {
    const otherTexts = item.dispute.slice(1).map((other) => formatObservations(other.observations));
    return [text, `or ${otherTexts.join(" or ")}?`];
  }
  const alternative =
    !item.isAnnotated &&
    item.probabilities.find(([name]) => !observations.some(({ species }) => species === name));
  if (alternative) return [text, `or ${alternative[0]}?`];
  return [text, label.labeller === session.state.labeller ? "you" : label.labeller];
}

export function getHint() {
  const item = getCurrentItem();
  if (isEnlarged) return `${getCaption(item).filter(Boolean).join(" · ")}. ${singleView.getHint()}`;
  const selectionText =
    selectedIndices.size > 1 ? `${formatPlural(selectedIndices.size, "tile")} selected. ` : "";
  const queueInstruction = item.dispute
    ? "Select a photo and click the answer that is right, or give your own."
    : "Correct any that are wrong, then confirm the rest.";
  const instruction = browse.isOpen()
    ? "Select a photo and give its species to correct it."
    : queueInstruction;
  return (
    tiles.getErrorMessage(item) ?? `${selectionText}${instruction} Point at a tile to play it.`
  );
}

/**
 * Select the tiles at `indices`. The draft belongs to the previous selection and never moves.
 * @param {Set<number>} indices
 */
function setSelection(indices) {
  if (indices.symmetricDifference(selectedIndices).size) {
    if (draft.hasOnlyDetails()) saveLateDetails();
    else draft.discardDraft(SELECTION_NOTICE);
    lastAnnotationTimer.setContent(null);
  }
  selectedIndices = indices;
  requestRender();
}

/** @type {(index: number, extendsSelection: boolean) => void} */
function selectTile(index, extendsSelection) {
  cursorIndex = clamp(index, 0, getItems().length - 1);
  if (!extendsSelection) anchorIndex = cursorIndex;
  setSelection(
    new Set(
      [...getItems().keys()].slice(
        Math.min(anchorIndex, cursorIndex),
        Math.max(anchorIndex, cursorIndex) + 1,
      ),
    ),
  );
}

/** @type {(index: number, event: MouseEvent) => void} */
function handleTileClick(index, event) {
  if (!event.ctrlKey && !event.metaKey) return selectTile(index, event.shiftKey);
  const indices = new Set(selectedIndices);
  if (!indices.delete(index) || !indices.size) indices.add(index);
  anchorIndex = cursorIndex = [...indices].at(-1);
  setSelection(indices);
}

export function selectAllTiles() {
  anchorIndex = 0;
  if (!isEnlarged) selectTile(getItems().length - 1, true);
}

/**
 * Return the scope of an Empty annotation, after a prompt with whatever the tile does not display.
 * The result is null if the user cancels the prompt.
 * @param {Item} item
 */
function resolveEmptyScope(item) {
  const [frame, isCropped] = [getTargetFrame(item), tiles.isCropped(item)];
  if (item.scope === "burst" && item.burstSize > 1)
    return isCropped || !item.isKeyFrame ? singleView.promptEmptyBurst(item, frame) : item.scope;
  return isCropped ? singleView.promptEmptyFrame(frame, item.scope) : item.scope;
}

/**
 * Save `observations` for the selected tiles or the enlarged item.
 * @param {Observation[]} observations
 */
export async function submitAnnotation(observations) {
  if (!isEnlarged) return saveAnnotations(selectedIndices, () => observations, resolveEmptyScope);
  if (!(await singleView.submitAnnotation(observations))) return;
  // Letters typed during the save are for the next item, so the draft is not cleared.
  anchorIndex = cursorIndex = Math.min(cursorIndex + 1, getItems().length - 1);
  selectedIndices = new Set([cursorIndex]);
  requestRender();
}

/**
 * Save `getObservations(item)` for the tiles at `indices`.
 * @param {Set<number>} indices
 * @param {(item: Item) => Observation[]} getObservations
 * @param {(item: Item) => Scope | Promise<Scope | null>} getEmptyScope
 */
async function saveAnnotations(indices, getObservations, getEmptyScope) {
  const [annotatedPageNumber, items] = [pageNumber, getItemsAt(indices)];
  /** @type {Annotation[]} */
  const annotations = [];
  for (const item of items) {
    const observations = getObservations(item);
    if (
      !tiles.isVisible(item) &&
      !(tiles.isFileUnavailable(item) && canSaveWithoutImage(item, observations))
    )
      continue;
    const scope = observations[0].species === EMPTY ? await getEmptyScope(item) : item.scope;
    if (!scope) return;
    annotations.push({ photo: item.mediaId, observations, scope });
  }
  if (!annotations.length) {
    if (items.some(tiles.isFileUnavailable)) singleView.showMissingImageNotice();
    return;
  }
  if (indices === selectedIndices) lastAnnotationTimer.setContent(annotations);
  // If the selection has moved, the draft is for other tiles.
  pendingSave = saveStep(
    { page: annotatedPageNumber, answers: annotations },
    { keepDraft: indices !== selectedIndices },
  );
  await pendingSave;
  // A rejected annotation is restored as the draft, and the selection returns to its tiles.
  if (draft.getPendingGroups() === annotations[0].observations) {
    selectedIndices = indices;
    anchorIndex = cursorIndex = Math.max(...indices);
  }
  requestRender();
}

/**
 * Resolve to the items at `indices` after the pending save, or to none if it fails.
 * @param {Set<number>} indices
 */
async function waitForItems(indices) {
  const initialPageNumber = pageNumber;
  const isSaved = !session.pendingStepCount || (await pendingSave);
  return isSaved && initialPageNumber === pageNumber ? getItemsAt(indices) : [];
}

/**
 * Save `groupDetails` with the species that each tile at `indices` displays.
 * @param {Set<number>} indices
 * @param {GroupDetails} groupDetails
 */
function saveDetails(indices, groupDetails) {
  /** @param {Item} item */
  const getObservations = (item) =>
    draft.buildGroups(
      getDefaultObservations(item).map(({ species }) => species),
      groupDetails,
    );
  /** @param {Item} item */
  function getEmptyScope(item) {
    const { label } = getTargetFrame(item);
    if (!label) return resolveEmptyScope(item);
    return label.scope === "photo" ? "photo" : item.scope; // the prompt was shown for the label
  }
  return saveAnnotations(indices, getObservations, getEmptyScope);
}

/** Save the edited details if the selected tiles are already annotated, or else discard them. */
async function saveLateDetails() {
  const [indices, groupDetails] = [selectedIndices, details.getGroupDetails()];
  draft.clearDraft();
  const items = await waitForItems(indices);
  if (items.length && items.every((item) => item.isAnnotated && getTargetFrame(item).label))
    saveDetails(indices, groupDetails);
  else showNotice(SELECTION_NOTICE);
}

/** Apply the draft, which has no species, to the species that the selected tiles display. */
async function confirmDraft() {
  const [indices, groupDetails] = [selectedIndices, details.getGroupDetails()];
  const items = await waitForItems(indices);
  if (!items.length || indices !== selectedIndices) return;
  if (items.some((item) => item.dispute || !getDefaultObservations(item)))
    return showNotice("Give the species for the selected tiles.");
  if (!draft.isMultiSpecies()) return saveDetails(indices, groupDetails);
  const observations = draft.addSpecies(
    getDefaultObservations(getCurrentItem())
      .map(({ species }) => species)
      .join(";"),
  );
  if (observations) submitAnnotation(observations);
}

export function skipSelection() {
  if (browse.isOpen() || !pageTimer.hadElapsedAtLastPress) return;
  saveStep({ skipped: getItemsAt(selectedIndices).map((item) => item.mediaId) });
  selectTile(Math.max(...selectedIndices) + 1, false);
}

/** Save the draft if there is one. Otherwise advance, confirming the page if it is from a queue. */
export function confirmSelection() {
  if (draft.isStarted()) return isEnlarged ? singleView.confirmSelection() : confirmDraft();
  if (isEnlarged) return selectTile(cursorIndex + 1, false);
  if (browse.isOpen()) return browse.openNextPage();
  if (!lastChangeTimer.hadElapsedAtLastPress) return;
  const annotations = listConfirmableItems().map((item) => ({
    photo: item.mediaId,
    observations: getDefaultObservations(item),
    scope: item.scope,
  }));
  saveStep({ answers: annotations, turn: true, seconds: pageTimer.elapsedSeconds });
}

/** @type {(deltaX: number, deltaY: number, extendsSelection: boolean) => void} */
export const handleArrowKey = (deltaX, deltaY, extendsSelection) =>
  isEnlarged
    ? singleView.handleArrowKey(deltaX, deltaY)
    : selectTile(cursorIndex + deltaX + deltaY * columnCount, extendsSelection);

export const toggleScope = () =>
  isEnlarged ? singleView.toggleScope() : tiles.toggleFullFrameMode();

/** Enlarge the current tile, or return to the grid. */
export function handleSpaceKey() {
  isEnlarged = !isEnlarged;
  tiles.stopPreview();
  selectTile(cursorIndex, false);
}

export function resetView() {
  isEnlarged = false;
  selectTile(cursorIndex, false);
}
