// A least-recently-used cache that prefetches and decodes images in priority order.

import { fetchWithToken, HttpError } from "./api.js";
import { requestRender } from "./dom.js";

/** @typedef {{bitmap?: ImageBitmap, errorMessage?: string, isFileUnavailable?: boolean, failedAt?: number}} CacheEntry */

// A browser opens six connections to a server. Slow image reads must leave some free for saves.
const MAX_CONCURRENT_REQUESTS = 3;
const MAX_UNUSED_PIXELS = 30e6;
const RETRY_DELAY_MS = 3000;

/** @type {Map<string, CacheEntry>} By URL, the least recently requested first. */
const cache = new Map();
/** @type {Set<string>} */
const loadingUrls = new Set();
/** @type {string[]} */
let requestedUrls = [];

/**
 * Return the URL of `region` of `frame`, with about `side` pixels on its shorter side.
 * @param {Pick<Frame, "id">} frame
 * @param {number} side
 * @param {Partial<Region>} region
 */
export function buildImageUrl(frame, side, region = {}) {
  const cropParameters = Object.entries(region).map(
    ([name, fraction]) => `&${name}=${fraction.toFixed(4)}`,
  );
  return `/api/photos/${frame.id}?side=${side}${cropParameters.join("")}`;
}

/** @type {(url: string) => CacheEntry} */
export const getImage = (url) => cache.get(url) ?? {};

/**
 * Return whether the request for `url` has succeeded or failed.
 * @param {string} url
 */
export const isSettled = (url) => cache.has(url);

/**
 * Load `urls` in order, and evict other images beyond `MAX_UNUSED_PIXELS`.
 * @param {string[]} urls
 */
export function requestImages(urls) {
  requestedUrls = urls;
  for (const url of requestedUrls) {
    const entry = cache.get(url);
    if (cache.delete(url)) cache.set(url, entry);
    const needsLoad =
      !entry || (entry.errorMessage && performance.now() - entry.failedAt > RETRY_DELAY_MS);
    if (needsLoad && !loadingUrls.has(url) && loadingUrls.size < MAX_CONCURRENT_REQUESTS)
      loadImage(url);
  }
  let unusedPixelCount = 0;
  for (const [url, { bitmap }] of [...cache].reverse()) {
    if (requestedUrls.includes(url)) continue;
    unusedPixelCount += bitmap ? bitmap.width * bitmap.height : 0;
    if (unusedPixelCount > MAX_UNUSED_PIXELS) {
      bitmap?.close();
      cache.delete(url);
    }
  }
}

/** Discard every cached image, so that the server checks permission for each again. */
export function clearCache() {
  for (const { bitmap } of cache.values()) bitmap?.close();
  cache.clear();
}

/** @param {string} url */
async function loadImage(url) {
  loadingUrls.add(url);
  try {
    cache.set(url, { bitmap: await createImageBitmap(await (await fetchWithToken(url)).blob()) });
  } catch (error) {
    const httpError = error instanceof HttpError ? error : null;
    const isFileUnavailable = httpError?.details.isFileUnavailable === true; // not a transient error
    if (httpError?.details.isWithheld) dispatchEvent(new Event("forbidden"));
    const errorMessage = httpError?.message ?? "The photo did not arrive.";
    cache.set(url, { errorMessage, isFileUnavailable, failedAt: performance.now() });
  }
  loadingUrls.delete(url);
  if (requestedUrls.includes(url)) requestRender();
  else requestImages(requestedUrls);
}
