// Playback of one clip at a time. The server sends JPEG frames, so any codec works.

import { getJson } from "./api.js";
import { requestRender } from "./dom.js";
import { clamp, sleep } from "./utils.js";

/**
 * @typedef {object} Player
 * @property {number} mediaId
 * @property {number} side The requested size of the frames, in pixels.
 * @property {number} second The timestamp of `bitmap`.
 * @property {boolean} isPaused
 * @property {ImageBitmap | undefined} bitmap
 * @property {number} nextSecond The start of the next request.
 * @property {number} loopSecond The start of the loop.
 * @property {[second: number, base64Jpeg: string][]} buffer
 * @property {boolean} [isFetching]
 * @property {string} [errorMessage]
 */

const MIN_BUFFERED_FRAMES = 15;

/** @type {Player | null} */
let activePlayer = null;

/**
 * Return the active player if it plays `frame`, or else null.
 * @param {Frame} frame
 */
export const getPlayer = (frame) => (activePlayer?.mediaId === frame.id ? activePlayer : null);

/**
 * Play the clip of `frame` from `second`, replacing the active player.
 * @param {Frame} frame
 * @param {number} side
 */
export function startPlayback(frame, side, second = frame.clip.start, isPaused = false) {
  const bitmap = getPlayer(frame)?.bitmap;
  activePlayer = {
    mediaId: frame.id,
    side,
    second,
    isPaused,
    bitmap,
    nextSecond: second,
    loopSecond: frame.clip.start,
    buffer: [],
  };
  runPlaybackLoop(activePlayer);
}

export function stopPlayback() {
  activePlayer = null;
}

/** @param {Player} player */
async function fetchFrames(player) {
  player.isFetching = true;
  try {
    const { frames, next } = await getJson(`clips/${player.mediaId}`, {
      start: player.nextSecond,
      side: player.side,
    });
    player.buffer.push(...frames);
    player.nextSecond = next ?? (frames.length ? player.loopSecond : 0);
  } catch (error) {
    player.errorMessage = error.message;
  }
  player.isFetching = false;
}

/** @param {Player} player */
async function runPlaybackLoop(player) {
  let isFirstFrame = true;
  while (player === activePlayer && !player.errorMessage) {
    if (player.buffer.length < MIN_BUFFERED_FRAMES && !player.isFetching) fetchFrames(player);
    if (!player.buffer.length || (player.isPaused && !isFirstFrame) || document.hidden) {
      await sleep(30);
      continue;
    }
    const startTime = performance.now();
    const [second, base64Jpeg] = player.buffer.shift();
    const bytes = Uint8Array.from(atob(base64Jpeg), (character) => character.charCodeAt(0));
    const bitmap = await createImageBitmap(new Blob([bytes]));
    const previousBitmap = player.bitmap;
    Object.assign(player, { second, bitmap });
    isFirstFrame = false;
    requestRender();
    previousBitmap?.close();
    const intervalSeconds = clamp((player.buffer[0]?.[0] ?? 0) - second, 0.08, 1);
    await sleep(1000 * intervalSeconds - (performance.now() - startTime));
  }
  requestRender();
}
