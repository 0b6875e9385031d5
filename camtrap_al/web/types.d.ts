// Types for the scripts in `static/`: the server's JSON, and the elements of `index.html`.

type Scope = "photo" | "burst";
type Layout = "single" | "grid";

/** A rectangle in fractions of an image's width and height. */
interface Region {
  left: number;
  top: number;
  width: number;
  height: number;
}

/** The count and attributes of an observation. `cleared` names the fields to remove. */
interface GroupDetails {
  count?: number | null;
  attributes?: Record<string, string>;
  cleared?: string[];
}

/** `schemas.ObservationPayload`. */
interface Observation extends GroupDetails {
  species: string;
  inherits?: boolean;
}

/** The result of `items.serialise_label`. */
interface Label {
  observations: Observation[];
  scope: Scope;
  labeller: string;
}

/** The result of `items.serialise_frame`. */
interface Frame {
  id: number;
  number: number;
  path: string;
  time: string | null;
  aspect: number;
  box: Region | null;
  clip: { seconds: number; start: number } | null;
  label: Label | null;
}

/** One element of the result of `items.build_items`. */
interface Item {
  mediaId: number;
  camera: string;
  scope: Scope;
  isKeyFrame: boolean;
  isHeldOut: boolean;
  predictedSpecies: string[];
  attributePredictions: Record<string, [value: string, probability: number]>;
  probabilities: [species: string, probability: number][];
  frames: Frame[];
  targetIndex: number;
  displayedIds: number[];
  burstSize: number;
  coveredFrameCount: number;
  isAnnotated: boolean;
  isSkipped?: boolean;
  isAccepted?: boolean;
  dispute?: Label[];
}

/** `schemas.TabView`. */
interface TabView {
  queue?: string;
  layout?: Layout | null;
  species?: string;
  example_id?: number;
  media_ids?: number[];
  search_id?: number;
}

interface AttributeField {
  name: string;
  values: string[];
  isEnumerated: boolean;
}

/** The result of `StateBuilder.build_state`, with the keys that the dispatcher adds. */
interface TabState {
  pageNumber: number | null;
  pageSnapshot: string | null;
  layout: Layout;
  defaultLayout: Layout;
  items: Item[];
  upcomingItems: Item[];
  instruction: string;
  exampleFrame: Frame | null;
  isComputingStatistics: boolean;
  speciesCounts: [species: string, count: number][];
  disputeCount: number | null;
  labelledCount: number;
  embeddedCount: number;
  mediaCount: number;
  progress: {
    isFinished: boolean;
    minutesLeft: number;
    burstCount: number;
    resolvedCount: number;
  } | null;
  attributeFields: AttributeField[];
  projectName: string;
  projectKey: string;
  view: TabView;
  targetSpecies: string | null;
  isQuerying: boolean;
  errorMessage: string | null;
  skippedCount: number;
  statusMessage: string;
  undoStep: number | null;
  redoStep: number | null;
  labeller: string;
  queues: string[];
  isTrusted: boolean;
  notice: string;
}

/** `schemas.AnnotationPayload`. The outbox stores these keys. */
interface Annotation {
  photo: number;
  observations: Observation[];
  scope: Scope;
}

/** `schemas.SaveMessage`. The outbox stores these keys. */
interface SaveMessage {
  page?: number;
  answers?: Annotation[];
  skipped?: number[];
  turn?: boolean;
  new_species?: string[];
  seconds?: number;
  request_id?: string;
  snapshot?: string;
}

/** The body of an error response. `name` is a doubtful species name. */
interface ErrorDetails {
  error?: string;
  name?: string;
  suggestion?: string | null;
  isFileUnavailable?: boolean;
  isWithheld?: boolean;
}

/** The result of `browsing.serialise_search_result`. */
interface SearchResult {
  mediaIds: number[];
  precedingCount: number;
  totalCount: number;
  nextOffset: number | null;
}

/** One element of the result of `browsing.list_recent_edits`. */
interface RecentEdit {
  editId: number;
  time: string;
  labeller: string;
  isUndone: boolean;
  description: string;
  mediaIds: number[];
}

interface Estimate {
  value: number;
  low: number;
  high: number;
}

interface CurvePoint {
  labels: number;
  accuracy: Estimate;
  macro_f1: number;
}

/** The fields of `LearningCurveSummary` that the page reads. */
interface LearningCurveSummary {
  n_holdout: number;
  n_guess_in_view: number;
  sufficient_sample: boolean;
  learning_curve: CurvePoint[];
  unmet_species_chance: Estimate;
}

/** The elements whose interface is more specific than `HTMLElement`. */
interface ElementsById {
  count: HTMLInputElement;
  crop: HTMLCanvasElement;
  example: HTMLCanvasElement;
  filters: HTMLFormElement;
  "find-similar": HTMLButtonElement;
  help: HTMLDialogElement;
  media: HTMLCanvasElement;
  picker: HTMLDialogElement;
  play: HTMLButtonElement;
  "previous-page": HTMLButtonElement;
  prompt: HTMLDialogElement;
  queue: HTMLSelectElement;
  redo: HTMLButtonElement;
  "save-page": HTMLButtonElement;
  seek: HTMLInputElement;
  species: HTMLInputElement;
  undo: HTMLButtonElement;
}
