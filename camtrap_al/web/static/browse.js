// The filter form above the grid. The server runs the search, and the grid displays its results.

import { getJson } from "./api.js";
import { computeTileCount, getElement, getTarget, requestRender, updateChildren } from "./dom.js";
import { session, setView } from "./session.js";
import { formatCount, formatPlural } from "./utils.js";

const FORM_HEIGHT = 60;

const form = getElement("filters");
let pageOffsets = [0]; // of each page visited so far
/** @type {number | null} */
let nextOffset = null;
let wereChoicesRequested = false;
/** @type {Promise<SearchResult> | null} */
let latestRequest = null;
let searchId = 0; // makes each result a new page, even with the same media
let rangeText = "";
/** @type {string | null} The filters of the latest search, as JSON. */
let appliedFilters = null;

export const isOpen = () => Boolean(session.view.media_ids);
export const getRangeText = () => rangeText;
export const hasNextPage = () => nextOffset !== null;
export const hasPreviousPage = () => pageOffsets.length > 1;

/** @param {string} name */
const getField = (name) =>
  /** @type {HTMLInputElement | HTMLSelectElement} */ (form.elements.namedItem(name));

/** Return the non-blank filters, with percentages converted to fractions. */
function readFilters() {
  const entries = [...new FormData(form)].filter(([, value]) => value !== "");
  return Object.fromEntries(
    entries.map(([name, value]) => [
      name,
      getField(name).type === "number" ? Number(value) / 100 : value,
    ]),
  );
}

async function runSearch() {
  appliedFilters = JSON.stringify(readFilters());
  latestRequest = getJson("browse", {
    ...readFilters(),
    offset: pageOffsets.at(-1),
    tile_count: computeTileCount(FORM_HEIGHT),
  });
  const request = latestRequest;
  try {
    const result = await request;
    if (request !== latestRequest) return;
    const { mediaIds, precedingCount, totalCount } = result;
    nextOffset = result.nextOffset;
    rangeText = totalCount
      ? `${formatCount(precedingCount + 1)} to ${formatCount(precedingCount + mediaIds.length)} of ${formatPlural(totalCount, "photo")}`
      : "";
    setView({ media_ids: mediaIds, search_id: ++searchId });
  } catch (error) {
    session.notice = error.message;
    requestRender();
  }
}

export async function startBrowsing() {
  [pageOffsets, wereChoicesRequested] = [[0], false];
  runSearch();
  await getJson("predictions").catch(() => {}); // human labels can be browsed without predictions
  if (isOpen() && latestRequest && !rangeText) runSearch();
}

/**
 * Display exactly `mediaIds`, such as those of one earlier edit.
 * @param {number[]} mediaIds
 */
export function showMedia(mediaIds) {
  form.reset();
  [pageOffsets, nextOffset, latestRequest, rangeText, appliedFilters] = [[0], null, null, "", null];
  setView({ media_ids: mediaIds });
}

export function openNextPage() {
  if (!hasNextPage()) return;
  pageOffsets.push(nextOffset);
  nextOffset = null;
  runSearch();
}

export function openPreviousPage() {
  if (hasPreviousPage()) pageOffsets.pop();
  runSearch();
}

async function loadChoices() {
  wereChoicesRequested = true;
  try {
    const { cameras, labellers } = await getJson("filters");
    renderOptions("camera", cameras);
    renderOptions("labeller", labellers);
  } catch {
    wereChoicesRequested = false; // the next render retries
  }
}

export function renderFilters() {
  if (!wereChoicesRequested) loadChoices();
  renderOptions(
    "species",
    session.state.speciesCounts
      .map(([name]) => name)
      .sort((first, second) => first.localeCompare(second)),
  );
}

/** @type {(name: string, values: string[]) => void} */
function renderOptions(name, values) {
  const select = getField(name);
  const selectedValue = select.value;
  updateChildren(select, values, () => [
    new Option("Any", ""),
    ...values.map((value) => new Option(value, value, false, value === selectedValue)),
  ]);
}

function applyFilters() {
  if (JSON.stringify(readFilters()) === appliedFilters || !form.reportValidity()) return;
  pageOffsets = [0];
  runSearch();
}

form.onsubmit = (event) => event.preventDefault();
form.onkeydown = ({ key }) => {
  if (key === "Enter") applyFilters();
};
form.onchange = (event) => {
  const target = getTarget(event);
  if (target.matches("select")) target.blur(); // the next key press is for the grid
  applyFilters();
};
