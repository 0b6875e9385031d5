// A banner message about input that was not saved. The next step or Esc removes it.

import { requestRender } from "./dom.js";
import { session } from "./session.js";

/** @param {string} text */
export function showNotice(text) {
  session.notice = text;
  queueMicrotask(requestRender); // the caller may be part of a render
}
