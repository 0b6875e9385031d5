// The panel of recent edits. Each can be opened for correction, or undone independently.

import { getJson } from "./api.js";
import { drawThumbnail } from "./canvas.js";
import { createElement, getElement, requestRender, setText, updateChildren } from "./dom.js";
import { buildImageUrl, getImage } from "./image-cache.js";
import { sendStep, session } from "./session.js";

const THUMBNAIL_SIDE = 120;

/** @type {RecentEdit[]} */
let edits = [];
let message = "";

/**
 * Return the URL of the first media of `edit`, or null if all are withheld from this user.
 * @param {RecentEdit} edit
 */
const getThumbnailUrl = (edit) =>
  edit.mediaIds.length ? buildImageUrl({ id: edit.mediaIds[0] }, THUMBNAIL_SIDE) : null;

/** Discard the rows, which may refer to media that are now withheld, and fetch them again. */
export function refreshPanel() {
  [edits, message] = [[], ""];
  return fetchEdits();
}

async function fetchEdits() {
  try {
    edits = await getJson("recent");
    message = edits.length ? "" : "There are none yet.";
  } catch (error) {
    message = error.message;
  }
  requestRender();
}

/**
 * Render the panel, and return the image URLs to load.
 * @param {(mediaIds: number[]) => void} onOpen
 */
export function renderPanel(onOpen) {
  const list = getElement("recent-rows");
  setText("recent-message", message);
  updateChildren(list, edits, () => edits.map((edit) => createRow(edit, onOpen)));
  const urls = edits.map(getThumbnailUrl);
  const canvases = list.querySelectorAll("canvas");
  for (const [index, url] of urls.entries()) drawThumbnail(canvases[index], getImage(url).bitmap);
  return urls.filter(Boolean);
}

/** @type {(edit: RecentEdit, onOpen: (mediaIds: number[]) => void) => HTMLElement} */
function createRow(edit, onOpen) {
  async function toggleEdit() {
    if (session.pendingStepCount) return;
    await sendStep("revise", { edit_id: edit.editId, undone: !edit.isUndone });
    await fetchEdits();
  }
  const timeText = new Date(edit.time).toLocaleString(undefined, {
    dateStyle: "medium",
    timeStyle: "short",
  });
  return createElement(
    "li",
    { className: edit.isUndone ? "undone" : "" },
    createElement("canvas"),
    createElement("span", {}, edit.description),
    createElement("small", {}, `${edit.labeller} · ${timeText}`),
    createElement(
      "button",
      { disabled: !edit.mediaIds.length, onclick: () => onOpen(edit.mediaIds) },
      "Open",
    ),
    // Two buttons in fixed positions, so that a double click cannot reverse its own first click.
    createElement("button", { disabled: edit.isUndone, onclick: toggleEdit }, "Undo"),
    createElement("button", { disabled: !edit.isUndone, onclick: toggleEdit }, "Redo"),
  );
}

addEventListener("synced", () => {
  if (!getElement("recent").hidden && !session.state.isTrusted) fetchEdits();
});
