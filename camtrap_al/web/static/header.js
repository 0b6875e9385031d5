// The page header: queue selector, navigation, survey progress, and the status of the last step.

import * as actions from "./actions.js";
import * as browse from "./browse.js";
import { drawThumbnail } from "./canvas.js";
import { getElement, setText, updateChildren } from "./dom.js";
import { getImage } from "./image-cache.js";
import { listAnimalNames } from "./number-keys.js";
import { session } from "./session.js";
import { getThumbnailUrl } from "./tiles.js";
import { formatCount, formatPercent, formatPlural } from "./utils.js";

/** @type {Record<string, string>} */
const QUEUE_TITLES = {
  finish: "Finish the survey",
  learn: "Most worth labelling",
  doubts: "Doubtful labels",
  disputes: "Disputes",
  people: "May hold a person",
  disagreements: "Models disagree",
  remaining: "Remaining, not accepted",
  checks: "Checks",
};

const queueSelect = getElement("queue");

/** Render the header, and return the image URLs to load. */
export function renderHeader() {
  const { state } = session;
  setText("project", state.projectName);
  setText("label-count", `${formatCount(state.labelledCount)} labelled · ${state.labeller}`);
  setText("status-message", state.statusMessage);
  getElement("undo").disabled = !state.undoStep;
  getElement("redo").disabled = !state.redoStep;
  getElement("unskip").hidden = !state.skippedCount;
  setText("unskip", `Bring back ${state.skippedCount} skipped`);
  getElement("show-browse").hidden = getElement("show-progress").hidden = !state.isTrusted;
  const activeView = actions.activePanel ?? (browse.isOpen() ? "browse" : state.layout);
  for (const button of document.querySelectorAll("nav button"))
    button.ariaCurrent = String(button.id === `show-${activeView}`);
  renderSurveyProgress(state);
  renderQueueOptions(state);
  return renderInstruction(state);
}

/** @param {number} minutes */
function formatDuration(minutes) {
  if (minutes < 1) return "under a minute";
  return `about ${minutes < 90 ? formatPlural(Math.round(minutes), "minute") : `${(minutes / 60).toFixed(1)} hours`}`;
}

/** @param {TabState} state */
function renderSurveyProgress({ progress, embeddedCount, mediaCount }) {
  getElement("survey-progress").hidden = !progress;
  if (progress) {
    const { burstCount, resolvedCount, isFinished, minutesLeft } = progress;
    Object.assign(getElement("survey-progress-bar"), {
      max: burstCount || 1,
      value: resolvedCount,
    });
    const remainingText = isFinished ? "finished" : `${formatDuration(minutesLeft)} left`;
    setText(
      "survey-progress-text",
      `${formatCount(resolvedCount)} of ${formatPlural(burstCount, "burst")} · ${remainingText}`,
    );
  }
  getElement("embedding-status").hidden = embeddedCount >= mediaCount;
  setText(
    "embedding-status",
    `${formatPercent(Math.floor((100 * embeddedCount) / mediaCount) / 100)} embedded`,
  );
  getElement("embedding-status").title =
    `${formatCount(embeddedCount)} of ${formatPlural(mediaCount, "photo")} are ready to label.`;
}

/** @type {(title: string, view: TabView) => [title: string, value: string]} */
const buildQueueOption = (title, view) => [title, JSON.stringify(view)];

/** @param {TabState} state */
function renderQueueOptions({ queues, targetSpecies, disputeCount }) {
  const { queue = queues[0], example_id } = session.view;
  const species = targetSpecies ?? session.view.species; // `targetSpecies` follows a rename
  const selectedValue = browse.isOpen()
    ? ""
    : JSON.stringify({ queue, species: species ?? undefined, example_id: example_id ?? undefined });
  const options = [
    ...queues.map((name) =>
      buildQueueOption(
        name === "disputes" && disputeCount ? `Disputes (${disputeCount})` : QUEUE_TITLES[name],
        { queue: name },
      ),
    ),
    ...(queue === "like" ? [buildQueueOption("Look-alikes", { queue, example_id })] : []),
    ...listAnimalNames()
      .sort()
      .map((name) => buildQueueOption(`Find ${name}`, { queue: "find", species: name })),
  ];
  if (!selectedValue) options.unshift(["Choose a queue", ""]);
  updateChildren(queueSelect, [options, selectedValue], () =>
    options.map(([title, value]) => new Option(title, value, false, value === selectedValue)),
  );
}

/** @param {TabState} state */
function renderInstruction({ instruction, exampleFrame }) {
  const text = browse.isOpen() ? browse.getRangeText() : instruction;
  setText("instruction-text", actions.isLabelling() ? text : "");
  const canvas = getElement("example");
  canvas.hidden = !exampleFrame;
  if (!exampleFrame) return [];
  const url = getThumbnailUrl(exampleFrame);
  const { bitmap } = getImage(url);
  drawThumbnail(canvas, bitmap);
  canvas.dataset.mediaId = bitmap ? String(exampleFrame.id) : "";
  return [url];
}

queueSelect.onchange = () => {
  queueSelect.blur(); // otherwise the next Enter would open the list again
  if (queueSelect.value) actions.openView(JSON.parse(queueSelect.value));
};
