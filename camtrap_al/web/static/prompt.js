// A modal multiple-choice prompt, optionally with the frames that it refers to.

import { drawThumbnail } from "./canvas.js";
import { MinimumDisplayTimer } from "./display-timer.js";
import { computeColumnCount, createElement, getElement, requestRender, setText } from "./dom.js";
import { getImage, isSettled } from "./image-cache.js";

const dialog = getElement("prompt");
const displayTimer = new MinimumDisplayTimer();
/** @type {string[]} */
let imageUrls = [];
/** @type {((value: any) => void) | null} The `resolve` function of the open prompt. */
let resolvePrompt = null;

/**
 * Open the prompt. Resolves to the value of the chosen option, or to null if it is cancelled.
 * @template Value
 * @param {string} title
 * @param {[text: string, value: Value][]} options The default comes first.
 * @param {string[]} urls
 * @returns {Promise<Value | null>}
 */
export function showPrompt(title, options, urls = []) {
  imageUrls = urls;
  setText("prompt-title", title);
  getElement("prompt-frames").replaceChildren(...urls.map(() => createElement("canvas")));
  /** @type {[string, Value | null][]} */
  const allOptions = [...options, ["Go back", null]];
  const buttons = allOptions.map(([text, value], index) => {
    const onclick = () =>
      (value === null || displayTimer.hadElapsedAtLastPress) && closePrompt(value);
    return createElement(
      "button",
      { type: "button", className: index ? "" : "primary", onclick },
      text,
    );
  });
  getElement("prompt-options").replaceChildren(...buttons);
  dialog.showModal();
  buttons[0].focus();
  requestRender();
  return new Promise((resolve) => {
    resolvePrompt = resolve;
  });
}

/** @param {unknown} value */
function closePrompt(value) {
  dialog.close();
  displayTimer.setContent(null);
  resolvePrompt(value);
  requestRender();
}

/** Render the prompt if it is open, and return the image URLs to load. */
export function renderPrompt() {
  if (!dialog.open) return [];
  const container = getElement("prompt-frames");
  container.style.setProperty(
    "--columns",
    String(computeColumnCount(container, imageUrls.length, 4 / 3)),
  );
  const canvases = container.querySelectorAll("canvas");
  for (const [index, url] of imageUrls.entries())
    drawThumbnail(canvases[index], getImage(url).bitmap);
  displayTimer.setContent(imageUrls.every(isSettled) ? "all" : null);
  dialog.dataset.ready = String(displayTimer.hasElapsed);
  return imageUrls;
}

dialog.oncancel = () => closePrompt(null);
