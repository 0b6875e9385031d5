// The progress panel: the learning curve and the label count of each species.

import { getJson } from "./api.js";
import {
  createElement,
  createSvgElement,
  getElement,
  requestRender,
  setText,
  updateChildren,
} from "./dom.js";
import { isAnimal } from "./labels.js";
import { session } from "./session.js";
import { formatCount, formatPercent, formatPlural } from "./utils.js";

/** @typedef {(point: CurvePoint) => number} Metric */

const PLOT_BOUNDS = { left: 48, right: 600, top: 14, bottom: 404 };
const INSUFFICIENT_SAMPLE_MESSAGE =
  "Too few held-out photos have a label to measure the model. The queue “Most worth labelling” mixes them in.";

/** @type {LearningCurveSummary | null} */
let summary = null;
let message = "";

export async function refreshPanel() {
  message = "Working it out…";
  try {
    /** @type {LearningCurveSummary | null} */
    const response = await getJson("learning-curve");
    summary = response?.sufficient_sample ? response : null;
    message = summary ? "" : INSUFFICIENT_SAMPLE_MESSAGE;
  } catch (error) {
    message = `The outlook is not available. ${error.message}`;
  }
  requestRender();
}

/** @param {(species: string) => void} onFind */
export function renderPanel(onFind) {
  setText("progress-message", message);
  updateChildren(getElement("curve"), summary, () =>
    summary ? createCurve(summary.learning_curve) : [],
  );
  setText("sample-description", summary ? formatSampleDescription(summary) : "");
  setText("unseen-species", summary ? formatUnseenSpecies(summary) : "");
  const { speciesCounts } = session.state;
  setText(
    "species-title",
    `${speciesCounts.filter(([name]) => isAnimal(name)).length} species met`,
  );
  updateChildren(getElement("species-rows"), speciesCounts, () =>
    speciesCounts.map(([name, count]) =>
      createSpeciesRow(name, count, speciesCounts[0][1], onFind),
    ),
  );
}

/** @param {LearningCurveSummary} summary */
export function formatSampleDescription({ n_holdout, n_guess_in_view }) {
  const description =
    `Measured on ${formatPlural(n_holdout, "random held-out photo")}, which the model never trains on. ` +
    "The band is the 95% interval of the accuracy.";
  if (!n_guess_in_view) return description;
  return (
    `${description} Labelled with the model's guess in view: ${formatCount(n_guess_in_view)}. ` +
    "A wrong guess that was let through counts as right, so the figures may flatter the model."
  );
}

/** @param {LearningCurveSummary} summary */
export function formatUnseenSpecies({ unmet_species_chance: { value, high } }) {
  /** @param {number} fraction */
  const formatFraction = (fraction) => `${(100 * fraction).toFixed(1)}%`;
  if (high === 0) return "Every photo has a label, so none holds a species not met yet.";
  if (high < 0.001) return "Less than 0.1% of photos hold a species not met yet.";
  if (value < 0.001) return `Up to ${formatFraction(high)} of photos hold a species not met yet.`;
  return `About ${formatFraction(value)} of photos, and up to ${formatFraction(high)}, hold a species not met yet.`;
}

/** @type {(name: string, count: number, maxCount: number, onFind: (species: string) => void) => HTMLElement} */
function createSpeciesRow(name, count, maxCount, onFind) {
  const findButton = isAnimal(name)
    ? createElement("button", { onclick: () => onFind(name) }, "Find more")
    : "";
  const cells = [
    name,
    createElement("progress", { value: count, max: maxCount }),
    formatCount(count),
    findButton,
  ];
  return createElement("tr", {}, ...cells.map((cell) => createElement("td", {}, cell)));
}

/**
 * Return the SVG elements of the plot. The label count doubles between `points`, so equal spacing
 * gives a logarithmic axis.
 * @param {CurvePoint[]} points
 */
function createCurve(points) {
  const { left, right, top, bottom } = PLOT_BOUNDS;
  /** @param {number} index */
  const scaleX = (index) => left + ((right - left) * (index + 0.3)) / (points.length - 0.7);
  /** @param {number} fraction */
  const scaleY = (fraction) => bottom - fraction * (bottom - top);
  /** @param {Metric} getValue */
  const formatPoints = (getValue) =>
    points.map((point, index) => `${scaleX(index)},${scaleY(getValue(point))}`);
  const lastPoint = points.at(-1);
  // The two series' titles are offset in opposite directions if they would overlap.
  const direction = lastPoint.accuracy.value >= lastPoint.macro_f1 ? 1 : -1;
  const overlap = Math.max(
    0,
    16 - Math.abs(scaleY(lastPoint.accuracy.value) - scaleY(lastPoint.macro_f1)),
  );
  /** @type {(className: string, title: string, getValue: Metric, titleOffset: number) => Element[]} */
  const createSeries = (className, title, getValue, titleOffset) => [
    createSvgElement("polyline", { class: className, points: formatPoints(getValue) }),
    ...points.map((point, index) =>
      createSvgElement("circle", {
        class: className,
        cx: scaleX(index),
        cy: scaleY(getValue(point)),
        r: 3.5,
      }),
    ),
    createSvgElement(
      "text",
      { class: className, x: right + 10, y: scaleY(getValue(lastPoint)) + 4 + titleOffset },
      `${title} ${formatPercent(getValue(lastPoint))}`,
    ),
  ];
  return [
    ...[0, 0.25, 0.5, 0.75, 1].flatMap((tick) => [
      createSvgElement("line", { x1: left, x2: right, y1: scaleY(tick), y2: scaleY(tick) }),
      createSvgElement(
        "text",
        { x: left - 8, y: scaleY(tick) + 4, "text-anchor": "end" },
        formatPercent(tick),
      ),
    ]),
    ...points.map((point, index) =>
      createSvgElement(
        "text",
        { x: scaleX(index), y: bottom + 20, "text-anchor": "middle" },
        formatCount(point.labels),
      ),
    ),
    createSvgElement(
      "text",
      { x: (left + right) / 2, y: bottom + 42, "text-anchor": "middle" },
      "training labels",
    ),
    createSvgElement("polygon", {
      points: [
        ...formatPoints((point) => point.accuracy.high),
        ...formatPoints((point) => point.accuracy.low).reverse(),
      ],
    }),
    ...createSeries("f1", "macro-F1", (point) => point.macro_f1, (direction * overlap) / 2),
    ...createSeries(
      "accuracy",
      "accuracy",
      (point) => point.accuracy.value,
      (-direction * overlap) / 2,
    ),
  ];
}
