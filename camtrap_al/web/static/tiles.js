// The grid's tiles. Each displays a crop of a burst's key frame, and plays the burst on hover.

import { computeExposure, computeThumbnailRegion, drawBitmap, FULL_FRAME } from "./canvas.js";
import * as clip from "./clip.js";
import { createElement, insertWordBreaks, requestRender, updateChildren } from "./dom.js";
import { buildImageUrl, getImage, isSettled } from "./image-cache.js";
import { EMPTY, getTargetFrame } from "./labels.js";
import { FRAME_INTERVAL_MS } from "./viewer.js";

const TILE_ASPECT = 4 / 3;
const TILE_SIDE = Math.round(240 * Math.min(devicePixelRatio, 2));

let showsFullFrames = false;
/** @type {{item: Item, frameIndex: number} | null} The tile under the pointer. */
let preview = null;

export const isFullFrameMode = () => showsFullFrames;

/** @param {Frame} frame */
export const getThumbnailUrl = (frame) =>
  buildImageUrl(frame, TILE_SIDE, computeThumbnailRegion(frame, TILE_ASPECT));

export function toggleFullFrameMode() {
  showsFullFrames = !showsFullFrames;
  requestRender();
}

/**
 * Return whether the tile of `item` displays a crop. A crop cannot show that a frame is empty.
 * @param {Item} item
 */
export function isCropped(item) {
  const expectedSpecies =
    item.predictedSpecies[0] ?? getTargetFrame(item).label?.observations[0].species ?? EMPTY;
  return !showsFullFrames && expectedSpecies !== EMPTY;
}

/** @type {(item: Item, frame: Frame, aspect?: number) => string} */
const getFrameUrl = (item, frame, aspect = TILE_ASPECT) =>
  buildImageUrl(
    frame,
    TILE_SIDE,
    isCropped(item) ? computeThumbnailRegion(frame, aspect) : FULL_FRAME,
  );

/**
 * Return the image URL of `item`, or one for each of two species.
 * @param {Item} item
 */
export function getTileUrls(item) {
  const frames = item.frames.filter((frame) => item.displayedIds.includes(frame.id)).slice(0, 2);
  return frames.length > 1
    ? frames.map((frame) => getFrameUrl(item, frame, TILE_ASPECT / 2))
    : [getFrameUrl(item, getTargetFrame(item))];
}

/** @param {Item} item */
export const isVisible = (item) => getTileUrls(item).every((url) => getImage(url).bitmap);

/** @param {Item} item */
export const isFileUnavailable = (item) =>
  getTileUrls(item).some((url) => getImage(url).isFileUnavailable);

/** @param {Item} item */
export const getErrorMessage = (item) =>
  getTileUrls(item)
    .map((url) => getImage(url).errorMessage)
    .find(Boolean);

export const getPreviewUrls = () =>
  preview?.item.frames.map((frame) => getFrameUrl(preview.item, frame)) ?? [];

/**
 * Return an empty tile for `item`, with the event handlers in `handlers`.
 * @param {Item} item
 * @param {Partial<HTMLElement>} handlers
 */
export function createTile(item, handlers) {
  const { path, time } = getTargetFrame(item);
  const title = [path, time?.replace("T", " ")].filter(Boolean).join("\n");
  const tile = createElement(
    "figure",
    {
      role: "option",
      title,
      onpointerenter: () => startPreview(item),
      onpointerleave: stopPreview,
      ...handlers,
    },
    createElement("div", {}, createElement("canvas"), createElement("canvas")),
    createElement("figcaption", {}, createElement("span"), createElement("small")),
    createElement("i"),
  );
  tile.dataset.mediaId = String(item.mediaId);
  return tile;
}

/**
 * Return text that says whether `item` is a clip, and how many frames an annotation of it changes.
 * @param {Item} item
 */
function getBadgeText(item) {
  const { scope, burstSize, coveredFrameCount } = item;
  const frameText =
    coveredFrameCount < burstSize
      ? `${coveredFrameCount} of ${burstSize} frames`
      : `${burstSize} frames`;
  return [getTargetFrame(item).clip && "clip", scope === "burst" && burstSize > 1 && frameText]
    .filter(Boolean)
    .join(", ");
}

/** @type {(tile: HTMLElement, item: Item, captionTexts: string[]) => void} */
export function renderTile(tile, item, captionTexts) {
  const [, caption, badge] = /** @type {HTMLElement[]} */ ([...tile.children]);
  const badgeText = getBadgeText(item);
  badge.hidden = !badgeText;
  updateChildren(badge, badgeText, () => [badgeText]);
  for (const [index, text] of captionTexts.entries())
    updateChildren(caption.children[index], text, () => insertWordBreaks(text));
  const stills = getTileUrls(item).map((url) => getImage(url).bitmap);
  const previewFrame =
    preview?.item.mediaId === item.mediaId ? preview.item.frames[preview.frameIndex] : null;
  const previewBitmap =
    previewFrame &&
    (clip.getPlayer(previewFrame)?.bitmap ?? getImage(getFrameUrl(item, previewFrame)).bitmap);
  const bitmaps = previewBitmap ? [previewBitmap] : stills;
  tile.dataset.frameId = String(previewBitmap ? previewFrame.id : item.mediaId);
  const canvases = tile.querySelectorAll("canvas");
  canvases[1].hidden = bitmaps.length < 2;
  for (const [index, bitmap] of bitmaps.entries())
    drawBitmap(canvases[index], bitmap, {
      exposure: stills[index] && computeExposure(stills[index]),
    });
}

/** @param {Item} item */
function startPreview(item) {
  preview = { item, frameIndex: item.targetIndex };
  if (getTargetFrame(item).clip) clip.startPlayback(getTargetFrame(item), 2 * TILE_SIDE);
  requestRender();
}

export function stopPreview() {
  if (!preview) return;
  if (clip.getPlayer(getTargetFrame(preview.item))?.side === 2 * TILE_SIDE) clip.stopPlayback();
  preview = null;
  queueMicrotask(requestRender);
}

setInterval(() => {
  if (!preview || getTargetFrame(preview.item).clip) return;
  const nextIndex = (preview.frameIndex + 1) % preview.item.frames.length;
  if (isSettled(getFrameUrl(preview.item, preview.item.frames[nextIndex])))
    preview.frameIndex = nextIndex;
  requestRender();
}, FRAME_INTERVAL_MS);
