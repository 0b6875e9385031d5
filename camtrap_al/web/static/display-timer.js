// The minimum time for which an item must be displayed before it accepts an annotation. Without it,
// the second event of a double click or a double Enter would annotate the next item.

import { requestRender } from "./dom.js";

const MIN_DISPLAY_MS = 400;

// The event's timestamp, which under load is well before its handler runs.
let lastPressTime = 0;
for (const type of ["keydown", "pointerdown"]) {
  addEventListener(
    type,
    (event) => {
      lastPressTime = event.timeStamp;
    },
    true,
  );
}

/** Measures how long the same content has been displayed. */
export class MinimumDisplayTimer {
  /** @type {unknown} */
  #contentKey = null;
  #startTime = Infinity;
  /** @type {number | null} */
  #timeoutId = null;

  /**
   * Restart the timer if `contentKey` has changed. Null means that nothing is displayed.
   * @param {unknown} contentKey
   */
  setContent(contentKey) {
    if (contentKey === this.#contentKey) return;
    this.#contentKey = contentKey;
    this.#startTime = contentKey === null ? Infinity : performance.now();
    clearTimeout(this.#timeoutId);
    if (contentKey !== null) this.#timeoutId = setTimeout(requestRender, MIN_DISPLAY_MS + 5);
  }

  /** @param {unknown} contentKey */
  hasContent(contentKey) {
    return contentKey === this.#contentKey;
  }

  get elapsedSeconds() {
    return Math.max(0, performance.now() - this.#startTime) / 1000;
  }

  get hasElapsed() {
    return 1000 * this.elapsedSeconds >= MIN_DISPLAY_MS;
  }

  get hadElapsedAtLastPress() {
    return lastPressTime - this.#startTime >= MIN_DISPLAY_MS;
  }
}
