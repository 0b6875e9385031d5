// Submission of annotations, with a prompt if the server reports a doubtful new species name.

import { requestRender } from "./dom.js";
import * as draft from "./draft.js";
import { formatObservations } from "./labels.js";
import * as outbox from "./outbox.js";
import { showPrompt } from "./prompt.js";
import { runRecovery, sendStep, session } from "./session.js";

/** @param {string} name */
const normaliseName = (name) =>
  name
    .toLowerCase()
    .normalize()
    .replace(/[\s\p{C}]/gu, "");

/** @type {(annotations: Annotation[], oldName: string, newName: string) => Annotation[]} */
function replaceSpecies(annotations, oldName, newName) {
  /** @param {Observation} group */
  const renameGroup = (group) =>
    normaliseName(group.species) === normaliseName(oldName)
      ? { ...group, species: newName }
      : group;
  return annotations.map((annotation) => ({
    ...annotation,
    observations: annotation.observations.map(renameGroup),
  }));
}

/** @param {ErrorDetails} details */
function promptSpeciesName({ name, suggestion, error }) {
  if (!suggestion)
    return showPrompt(error, [
      ["Type it again", ""],
      [`“${name}” is a species`, name],
    ]);
  return showPrompt(`Did you mean “${suggestion}”?`, [
    [`Yes, ${suggestion}`, suggestion],
    [`No, “${name}” is another species`, name],
  ]);
}

/**
 * Return text that identifies `annotations` after their media are no longer displayed.
 * @param {Annotation[]} annotations
 */
function summariseAnnotations(annotations) {
  if (annotations.length !== 1) return `${annotations.length} answers`;
  const [{ photo: mediaId, observations }] = annotations;
  const frame = session.state?.items
    .flatMap((item) => item.frames)
    .find(({ id }) => id === mediaId);
  return `“${formatObservations(observations)}”${frame ? ` for ${frame.path}` : ""}`;
}

/**
 * Add `message` to the outbox with a new request ID, and send it. Resolves to whether it was saved.
 * @param {SaveMessage} message
 */
function submitMessage(message) {
  const messageWithId = { ...message, request_id: crypto.randomUUID() };
  return deliverEntry(outbox.addEntry(messageWithId, summariseAnnotations(message.answers)));
}

/**
 * Send `entry` until the server responds. Resolves to whether it was saved.
 * @param {outbox.OutboxEntry} entry
 * @returns {Promise<boolean>}
 */
async function deliverEntry(entry) {
  const { message, summary } = entry;
  const error = await sendStep("save", message, {
    summary: message.answers.length ? summary : "",
    onResponse: () => outbox.removeEntry(entry),
  });
  if (!error?.details.name) return !error;
  const { name } = error.details;
  const chosenName = await promptSpeciesName(error.details);
  if (!chosenName) return false;
  if (chosenName === name)
    return submitMessage({ ...message, new_species: [...message.new_species, name] });
  return submitMessage({ ...message, answers: replaceSpecies(message.answers, name, chosenName) });
}

/** Send, in order, this user's unacknowledged saves from before a reload or from another tab. */
export async function resendPendingSaves() {
  const entries = outbox.claimEntries();
  if (!entries.length) return;
  await runRecovery(async () => {
    for (const entry of entries) await deliverEntry(entry);
  });
}

/**
 * Save `message` for the current page. Resolves to whether it was saved.
 *
 * Unless `keepDraft` is set, the draft is cleared before the request. Clearing it on the response
 * would discard what is typed in between.
 * @param {SaveMessage} message
 */
export async function saveStep(message, { keepDraft = false } = {}) {
  const { pageNumber, pageSnapshot } = session.state;
  if (!keepDraft) draft.clearDraft();
  const isSaved = await submitMessage({
    page: pageNumber,
    snapshot: pageSnapshot,
    answers: [],
    new_species: [],
    ...message,
  });
  const isSingleAnnotation = message.answers?.length && !message.turn;
  if (
    !isSaved &&
    session.notice &&
    isSingleAnnotation &&
    pageNumber === session.state?.pageNumber
  ) {
    draft.restoreDraft(message.answers[0].observations);
    requestRender();
  }
  return isSaved;
}
