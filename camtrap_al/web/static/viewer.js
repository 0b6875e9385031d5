// The large view of one image or clip, with a magnified crop and the filmstrip of its burst.

import {
  computeCropRegion,
  computeExposure,
  computeThumbnailRegion,
  drawBitmap,
  FULL_FRAME,
} from "./canvas.js";
import * as clip from "./clip.js";
import { createElement, getElement, requestRender, setText, updateChildren } from "./dom.js";
import { buildImageUrl, getImage } from "./image-cache.js";
import { formatObservations, getTargetFrame } from "./labels.js";
import { clamp } from "./utils.js";

/** @import { CropOptions } from "./canvas.js" */

export const FRAME_INTERVAL_MS = 330;
const MAX_FILMSTRIP_FRAMES = 12;
const MAX_FILMSTRIP_COLUMNS = 6;
const CROP_DEBOUNCE_MS = 150;
const CROP_SIDE = 560;
const CLIP_SIDE = 1024;
// Constant until a reload, so that resizing the window fetches nothing again.
const FRAME_SIDE = clamp(Math.round(0.55 * screen.height * devicePixelRatio), 720, 1200);

const mediaCanvas = getElement("media");
const cropCanvas = getElement("crop");
const seekInput = getElement("seek");
/** @type {Item | null} */
let currentItem = null;
let selectedIndex = 0; // of the frame that an annotation applies to
/** @type {number | null} The index of the displayed frame while the burst plays. */
let playbackIndex = null;
let exposureOffset = 0;
/** @type {CropOptions} */
let cropOptions = {};
/** @type {number | null} Delays the request for the full-resolution crop while the crop moves. */
let cropTimeout = null;
/** @type {number[] | null} The bounds of the image, in fractions of `mediaCanvas`. */
let imageBounds = null;
/** @type {Frame[]} */
let filmstripFrames = [];

/** @param {Frame} frame */
export const getFrameUrl = (frame) => buildImageUrl(frame, FRAME_SIDE);
/** @param {Frame} frame */
const getFrameImage = (frame) => getImage(getFrameUrl(frame));
/** @param {Frame} frame */
const isLoaded = (frame) => Boolean(getFrameImage(frame).bitmap);

export const getSelectedFrame = () => currentItem.frames[selectedIndex];
export const isVisible = () => Boolean(currentItem) && isLoaded(getSelectedFrame());
export const isFileUnavailable = () =>
  Boolean(
    currentItem &&
      selectedIndex === currentItem.targetIndex &&
      getFrameImage(getSelectedFrame()).isFileUnavailable,
  );
export const isWholeBurstVisible = () =>
  filmstripFrames.length === currentItem.burstSize && filmstripFrames.every(isLoaded);

/**
 * Render `item`, and return the image URLs to load for it and `upcomingItems`, in priority order.
 * @param {Item} item
 * @param {Item[]} upcomingItems
 */
export function renderViewer(item, upcomingItems) {
  const isNewItem =
    item.mediaId !== currentItem?.mediaId || item.frames.length !== currentItem.frames.length;
  currentItem = item;
  if (isNewItem) {
    [exposureOffset, cropOptions] = [0, {}];
    setSelectedIndex(item.targetIndex);
  }
  const displayedIndex = playbackIndex ?? selectedIndex;
  const frame = item.frames[displayedIndex];
  const player = clip.getPlayer(frame);
  const still = getFrameImage(frame);
  const bitmap = still.bitmap && (player?.bitmap ?? still.bitmap);
  // The exposure and the crop are constant during playback, so that only the animal moves.
  const referenceBitmap = getFrameImage(getTargetFrame(item)).bitmap ?? still.bitmap;
  const region = getCropRegion(getSelectedFrame(), cropOptions);
  // The crop is metered separately: the animal is often outside the range of the flash.
  const [exposure, cropExposure] = [FULL_FRAME, region].map((meteredRegion) =>
    clamp(
      (referenceBitmap ? computeExposure(referenceBitmap, meteredRegion) : 0) + exposureOffset,
      -2,
      5,
    ),
  );
  const cropUrls = playbackIndex === null && !cropTimeout ? getCropUrls(frame, region) : [];
  const cropBitmap = getImage(cropUrls[0]).bitmap;
  filmstripFrames = renderFilmstrip(displayedIndex, exposure);
  const outline = !player && (frame.box || cropOptions.centre) ? region : null;
  imageBounds = drawBitmap(mediaCanvas, bitmap, { exposure, outline });
  drawBitmap(cropCanvas, cropBitmap ?? still.bitmap, {
    exposure: cropExposure,
    region: cropBitmap ? FULL_FRAME : region,
  });
  mediaCanvas.dataset.mediaId = bitmap ? String(frame.id) : "";
  const errorMessage = still.errorMessage ?? player?.errorMessage;
  getElement("media-error").hidden = !errorMessage;
  setText(
    "media-error",
    errorMessage
      ? `${errorMessage} Skip it for now${isFileUnavailable() ? ", or answer Unknown" : ""}.`
      : "",
  );
  renderCaption(frame, exposure, player);
  const [nextUrls = [], ...laterUrls] = upcomingItems.map(getPrefetchUrls);
  return [
    getFrameUrl(frame),
    ...cropUrls,
    ...nextUrls,
    ...filmstripFrames.map(getFrameUrl),
    ...laterUrls.flat(),
    getFrameUrl(item.frames[0]),
  ];
}

export function hideViewer() {
  if (currentItem) {
    clip.stopPlayback();
    for (const id of ["camera", "time", "path"]) setText(id, "");
  }
  [currentItem, playbackIndex] = [null, null];
  getElement("viewer").hidden = true;
}

/** @type {(frame: Frame, options?: CropOptions) => Region} */
function getCropRegion(frame, options) {
  return computeCropRegion(frame, cropCanvas.clientWidth / cropCanvas.clientHeight || 1, options);
}

/**
 * Return the URL of `region` at full resolution, or none if the frame's image has enough pixels.
 * @param {Frame} frame
 * @param {Region} region
 */
function getCropUrls(frame, region) {
  const hasEnoughPixels = FRAME_SIDE * Math.max(region.width, region.height) >= CROP_SIDE;
  return hasEnoughPixels ? [] : [buildImageUrl(frame, CROP_SIDE, region)];
}

/** @param {Item} item */
function getPrefetchUrls(item) {
  const frame = getTargetFrame(item);
  return [getFrameUrl(frame), ...getCropUrls(frame, getCropRegion(frame))];
}

/** @type {(frame: Frame, exposure: number, player: clip.Player | null) => void} */
function renderCaption(frame, exposure, player) {
  const { camera, burstSize, frames, isHeldOut } = currentItem;
  setText("camera", camera);
  setText("time", frame.time?.replace("T", " ") ?? "no time");
  setText("path", frame.path);
  setText("exposure-text", exposure ? `Light ${exposure > 0 ? "+" : ""}${exposure}` : "Light");
  setText("play", playbackIndex !== null || player?.isPaused === false ? "Stop" : "Play");
  const position = burstSize > 1 ? `${frame.number} of ${burstSize}` : player ? "" : "Single frame";
  setText("frame-text", player ? `${position} ${player.second.toFixed(1)} s` : position);
  getElement("play").disabled = frames.length < 2 && !player;
  getElement("previous-frame").hidden = getElement("next-frame").hidden = frames.length < 2;
  seekInput.hidden = !player;
  if (player && !seekInput.matches(":active"))
    Object.assign(seekInput, { max: frame.clip.seconds, value: player.second });
  getElement("find-similar").disabled = isHeldOut;
}

/**
 * Render the frames around `displayedIndex` with `exposure`, and return them.
 * @param {number} displayedIndex
 * @param {number} exposure
 */
function renderFilmstrip(displayedIndex, exposure) {
  const filmstrip = getElement("filmstrip");
  const maxStartIndex = Math.max(0, currentItem.frames.length - MAX_FILMSTRIP_FRAMES);
  const startIndex = clamp(displayedIndex - (MAX_FILMSTRIP_FRAMES >> 1), 0, maxStartIndex);
  const frames = currentItem.frames.slice(startIndex, startIndex + MAX_FILMSTRIP_FRAMES);
  filmstrip.hidden = frames.length < 2;
  filmstrip.style.setProperty("--columns", String(clamp(frames.length, 4, MAX_FILMSTRIP_COLUMNS)));
  updateChildren(filmstrip, [frames, currentItem.mediaId], () =>
    frames.map((frame, offset) => {
      const labelText = frame.label
        ? formatObservations(frame.label.observations)
        : frame.clip
          ? "clip"
          : "";
      const onclick = () => selectFrame(startIndex + offset);
      const caption = createElement("span", {}, `${frame.number} ${labelText}`);
      return createElement("button", { onclick, tabIndex: -1 }, createElement("canvas"), caption);
    }),
  );
  [...filmstrip.children].forEach((button, offset) => {
    button.classList.toggle("selected", startIndex + offset === selectedIndex);
    button.classList.toggle("playing", startIndex + offset === playbackIndex);
    drawBitmap(button.querySelector("canvas"), getFrameImage(frames[offset]).bitmap, {
      exposure,
      region: computeThumbnailRegion(frames[offset], 4 / 3),
    });
  });
  return frames;
}

/** @param {number} index */
function setSelectedIndex(index) {
  [selectedIndex, playbackIndex] = [clamp(index, 0, currentItem.frames.length - 1), null];
  if (getSelectedFrame().clip) clip.startPlayback(getSelectedFrame(), CLIP_SIDE);
  else clip.stopPlayback();
}

/** @param {number} index */
function selectFrame(index) {
  setSelectedIndex(index);
  requestRender();
}

/** @param {number} offset */
export const stepFrame = (offset) => selectFrame((playbackIndex ?? selectedIndex) + offset);

/** Restore the default crop, and select the target frame. */
export function resetViewer() {
  cropOptions = {};
  if (currentItem && (playbackIndex ?? selectedIndex) !== currentItem.targetIndex)
    setSelectedIndex(currentItem.targetIndex);
}

export function togglePlayback() {
  const player = clip.getPlayer(getSelectedFrame());
  if (player) player.isPaused = !player.isPaused;
  else
    playbackIndex = playbackIndex === null && currentItem.frames.length > 1 ? selectedIndex : null;
  requestRender();
}

/** @param {number} stops */
export function adjustExposure(stops) {
  exposureOffset = clamp(exposureOffset + stops, -3, 4);
  requestRender();
}

/** @param {CropOptions} options */
function updateCrop(options) {
  Object.assign(cropOptions, options);
  clearTimeout(cropTimeout);
  cropTimeout = setTimeout(() => {
    cropTimeout = null;
    requestRender();
  }, CROP_DEBOUNCE_MS);
  requestRender();
}

/** @param {PointerEvent} event */
function panCrop(event) {
  if (!imageBounds || event.buttons !== 1) return;
  const [left, top, width, height] = imageBounds;
  const x = (event.offsetX / mediaCanvas.clientWidth - left) / width;
  const y = (event.offsetY / mediaCanvas.clientHeight - top) / height;
  updateCrop({ centre: [x, y] });
}

/** @param {WheelEvent} event */
function zoomCrop(event) {
  event.preventDefault();
  updateCrop({ zoom: clamp((cropOptions.zoom ?? 1) * Math.exp(-event.deltaY / 400), 0.2, 12) });
}

setInterval(() => {
  if (playbackIndex === null) return;
  const nextIndex = (playbackIndex + 1) % currentItem.frames.length;
  const { bitmap, errorMessage } = getFrameImage(currentItem.frames[nextIndex]);
  if (bitmap || errorMessage) playbackIndex = nextIndex;
  requestRender();
}, FRAME_INTERVAL_MS);

Object.assign(mediaCanvas, { onpointerdown: panCrop, onpointermove: panCrop, onwheel: zoomCrop });
cropCanvas.onwheel = zoomCrop;
seekInput.onchange = () => {
  const frame = getSelectedFrame();
  clip.startPlayback(frame, CLIP_SIDE, seekInput.valueAsNumber, clip.getPlayer(frame)?.isPaused);
  seekInput.blur();
};
