// Canvas drawing: crop regions, scaling, and exposure compensation for night frames.

import { clamp } from "./utils.js";

/** @typedef {[left: number, top: number, width: number, height: number]} Rectangle */
/** @typedef {{centre?: number[], zoom?: number, minHeight?: number}} CropOptions */

/** @type {Region} */
export const FULL_FRAME = { left: 0, top: 0, width: 1, height: 1 };
const BOX_MARGIN = 1.45;
const MIN_CROP_HEIGHT = 1 / 12;
const DEFAULT_BOX = { left: 0.3, top: 0.3, width: 0.4, height: 0.4 };
const TARGET_GREY_LEVEL = 130; // for the 90th percentile of a night frame
const MAX_AUTO_EXPOSURE_STOPS = 2;

const meterContext = new OffscreenCanvas(24, 18).getContext("2d", { willReadFrequently: true });
/** @type {WeakMap<ImageBitmap, Map<string, number>>} */
const exposureCache = new WeakMap();
/** @type {WeakMap<HTMLCanvasElement, {key: string, bitmap: ImageBitmap, bounds: number[] | null}>} */
const lastDrawings = new WeakMap();

/**
 * Return the region of `frame` that contains its detection box and has the aspect ratio `aspect`.
 * @param {Frame} frame
 * @param {number} aspect
 * @param {CropOptions} options
 * @returns {Region}
 */
export function computeCropRegion(
  frame,
  aspect,
  { centre, zoom = 1, minHeight = MIN_CROP_HEIGHT } = {},
) {
  const box = frame.box ?? DEFAULT_BOX;
  const [x, y] = centre ?? [box.left + box.width / 2, box.top + box.height / 2];
  const relativeAspect = aspect / frame.aspect;
  const fittedHeight =
    Math.max(BOX_MARGIN * Math.max(box.height, box.width / relativeAspect), minHeight) / zoom;
  const height = clamp(fittedHeight, 0.02, 1);
  const width = clamp(fittedHeight * relativeAspect, 0.02, 1);
  const left = clamp(x - width / 2, 0, 1 - width);
  return { left, top: clamp(y - height / 2, 0, 1 - height), width, height };
}

/**
 * Return a wider region than the viewer's crop, since no full frame beside it gives context.
 * @param {Frame} frame
 * @param {number} aspect
 */
export const computeThumbnailRegion = (frame, aspect) =>
  frame.box ? computeCropRegion(frame, aspect, { minHeight: 0.3 }) : FULL_FRAME;

/**
 * Return the exposure compensation, in stops, for `region` of `bitmap`. It is 0 in daylight.
 * @param {ImageBitmap} bitmap
 */
export function computeExposure(bitmap, region = FULL_FRAME) {
  const stopsByRegion =
    exposureCache.get(bitmap) ?? exposureCache.set(bitmap, new Map()).get(bitmap);
  const key = JSON.stringify(region);
  if (!stopsByRegion.has(key)) {
    meterContext.drawImage(
      bitmap,
      ...scaleRegion(region, [0, 0, bitmap.width, bitmap.height]),
      0,
      0,
      24,
      18,
    );
    const greenValues = meterContext
      .getImageData(0, 0, 24, 18)
      .data.filter((_, index) => index % 4 === 1);
    const greyLevel = greenValues.sort()[Math.floor(0.9 * greenValues.length)];
    stopsByRegion.set(
      key,
      clamp(
        Math.round(2 * Math.log2(TARGET_GREY_LEVEL / (greyLevel + 1))) / 2,
        0,
        MAX_AUTO_EXPOSURE_STOPS,
      ),
    );
  }
  return stopsByRegion.get(key);
}

/**
 * Fit `region` of `bitmap` into `canvas`. Return its bounds in fractions of the canvas, or null.
 * @param {HTMLCanvasElement} canvas
 * @param {ImageBitmap | undefined} bitmap
 * @param {{region?: Region, exposure?: number, outline?: Region | null}} options
 */
export function drawBitmap(canvas, bitmap, { region = FULL_FRAME, exposure = 0, outline } = {}) {
  const size = [canvas.clientWidth, canvas.clientHeight].map((length) =>
    Math.round(length * devicePixelRatio),
  );
  const key = JSON.stringify([size, region, exposure, outline]);
  const lastDrawing = lastDrawings.get(canvas);
  if (lastDrawing?.key === key && lastDrawing.bitmap === bitmap) return lastDrawing.bounds;
  [canvas.width, canvas.height] = size;
  const bounds =
    bitmap && size.every(Boolean) ? paintCanvas(canvas, bitmap, region, exposure, outline) : null;
  lastDrawings.set(canvas, { key, bitmap, bounds });
  return bounds;
}

/**
 * Draw all of `bitmap` in `canvas` with automatic exposure, or clear `canvas` if there is no bitmap.
 * @param {HTMLCanvasElement} canvas
 * @param {ImageBitmap | undefined} bitmap
 */
export const drawThumbnail = (canvas, bitmap) =>
  drawBitmap(canvas, bitmap, { exposure: bitmap && computeExposure(bitmap) });

/** @type {(canvas: HTMLCanvasElement, bitmap: ImageBitmap, region: Region, exposure: number, outline?: Region) => number[]} */
function paintCanvas(canvas, bitmap, region, exposure, outline) {
  const context = canvas.getContext("2d");
  const source = scaleRegion(region, [0, 0, bitmap.width, bitmap.height]);
  const scale = Math.min(canvas.width / source[2], canvas.height / source[3]);
  const [width, height] = [source[2] * scale, source[3] * scale].map(Math.round);
  /** @type {Rectangle} */
  const target = [(canvas.width - width) >> 1, (canvas.height - height) >> 1, width, height];
  context.imageSmoothingQuality = scale < 0.5 ? "medium" : "low";
  context.drawImage(bitmap, ...source, ...target);
  // A screen blend of an image with itself doubles dark values without clipping the highlights.
  context.globalCompositeOperation = exposure > 0 ? "screen" : "multiply";
  for (let stops = Math.abs(exposure); stops > 0; stops--) {
    context.globalAlpha = Math.min(stops, 1);
    context.drawImage(canvas, 0, 0);
  }
  if (outline) {
    Object.assign(context, { globalCompositeOperation: "source-over", globalAlpha: 0.75 });
    Object.assign(context, { strokeStyle: "#f0c04a", lineWidth: 1.5 * devicePixelRatio });
    context.strokeRect(...scaleRegion(outline, target));
  }
  return target.map((length, axis) => length / (axis % 2 ? canvas.height : canvas.width));
}

/** @type {(region: Region, bounds: Rectangle) => Rectangle} */
function scaleRegion(region, [left, top, width, height]) {
  return [
    left + region.left * width,
    top + region.top * height,
    region.width * width,
    region.height * height,
  ];
}
