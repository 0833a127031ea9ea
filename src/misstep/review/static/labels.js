// Labels and labellings: what they are called, how they are edited, and where two differ.

import { el } from "pages/dom.js";

/** The stop after a run's last step. */
export const OUTCOME = "outcome";

export const LABELS = [
  { label: 1, sign: "+1", mark: "good", step: "Good", outcome: "Succeeded", keys: ["1", "+", "="] },
  { label: 0, sign: "0", mark: "neutral", step: "Neutral", outcome: "In part", keys: ["0"] },
  { label: -1, sign: "−1", mark: "origin", step: "Error", outcome: "Failed", keys: ["-"] },
];

const kindOf = (label) => LABELS.find((kind) => kind.label === label);

export const isSet = (value) => value !== null && value !== undefined;

export const markOf = ({ label, cause }) => (label === -1 && isSet(cause) ? "symptom" : (kindOf(label)?.mark ?? "unlabelled"));

export const stopName = (stop) => (stop === OUTCOME ? "Outcome" : `Step ${stop}`);

export function labelWords(stop, { label, cause }) {
  const kind = kindOf(label);
  if (!kind) return "Unlabelled";
  return `${kind.sign} ${isSet(cause) ? `Follows step ${cause}` : kind[stop === OUTCOME ? "outcome" : "step"]}`;
}

export const labelChip = (stop, entry) => el(`span.chip.${markOf(entry)}`, {}, labelWords(stop, entry));

/** What a labelling says at a stop. The outcome's note is the run's. */
export function entryAt(labelling, stop) {
  const { label, cause, note } = stop === OUTCOME ? { label: labelling.outcome, note: labelling.note } : (labelling.steps[stop] ?? {});
  return { label: label ?? null, cause: cause ?? null, note: note ?? "" };
}

export function listOfSteps(steps, most = 8) {
  const more = steps.length > most ? ` and ${steps.length - most} more` : "";
  return `step${steps.length === 1 ? "" : "s"} ${steps.slice(0, most).join(", ")}${more}`;
}

/** The part of the server's record that is the page's to send. */
export function editableLabelling(saved) {
  const { steps = {}, outcome = null, note = "", finished = false } = saved ?? {};
  return { steps: Object.fromEntries(Object.keys(steps).map((step) => [step, entryAt(saved, step)])), outcome, note, finished };
}

/** `changes` holds pairs of a stop and the fields to set there. The old labelling is kept whole, for undo. */
export function edited(labelling, changes) {
  const next = { ...labelling, steps: { ...labelling.steps } };
  for (const [stop, fields] of changes) {
    const entry = { ...entryAt(next, stop), ...fields };
    if (stop === OUTCOME) Object.assign(next, { outcome: entry.label, note: entry.note });
    else if (isSet(entry.label) || entry.note) next.steps[stop] = entry;
    else delete next.steps[stop];
    if (!isSet(entry.label)) next.finished = false;
  }
  // Only an error can be a cause, and a cause is where the trouble began.
  for (const [step, entry] of Object.entries(next.steps)) {
    if (!isSet(entry.cause)) continue;
    const cause = entryAt(next, entry.cause);
    next.steps[step] = { ...entry, cause: cause.label === -1 ? (cause.cause ?? entry.cause) : null };
  }
  return next;
}

export const symptomsOf = (labelling, origin) => Object.keys(labelling.steps).filter((step) => labelling.steps[step].cause === origin);

// A settlement's labels are bare on their way to the server, and in a choice on their way back.
const asEntry = (value) => (typeof value === "number" ? { label: value } : value);

/** The page's part of a settlement, from the server's record or from the page's own. */
export function editableSettlement(settlement) {
  const steps = Object.entries(settlement?.steps ?? {}).map(([step, choice]) => [step, asEntry(choice).label]);
  return { steps: Object.fromEntries(steps), outcome: asEntry(settlement?.outcome)?.label ?? null, note: settlement?.note ?? "" };
}

/** Given a base and two later versions, the changes of both. Where they clash, the first one's stands. */
export function mergeSettlements(...versions) {
  const [base, first, second] = versions.map(editableSettlement);
  const pick = (read) => read(read(first) === read(base) ? second : first);
  const steps = Object.keys({ ...first.steps, ...second.steps }).map((step) => [step, pick(({ steps }) => steps[step])]);
  return {
    steps: Object.fromEntries(steps.filter(([, label]) => isSet(label))),
    outcome: pick(({ outcome }) => outcome),
    note: pick(({ note }) => note),
  };
}

function wordsAt({ steps = {}, outcome, note }, stop) {
  const entry = entryAt({ steps: { [stop]: asEntry(steps[stop]) }, outcome: asEntry(outcome)?.label, note }, stop);
  return `${labelWords(stop, entry)}${entry.note && `, “${entry.note}”`}`;
}

/** Where this tab's version of a labelling or a settlement differs from the saved one. */
export function compareVersions(mine, saved) {
  const rows = [...Object.keys({ ...mine.steps, ...saved.steps }), OUTCOME]
    .map((stop) => [stopName(stop), wordsAt(saved, stop), wordsAt(mine, stop)])
    .concat([["Run", ...[saved, mine].map(({ finished }) => (finished ? "Finished" : "Not finished"))]])
    .filter(([, theirs, ours]) => theirs !== ours);
  if (rows.length === 0) return el("p", {}, "The two versions say the same.");
  return el("div.differences", { tabindex: 0 }, differencesTable(["Saved", "This tab"], rows));
}

/** Each row holds the name of a stop, and then a cell for each of `columns`. */
export function differencesTable(columns, rows) {
  const head = el(
    "tr",
    {},
    ["Where", ...columns].map((name) => el("th", { scope: "col" }, name)),
  );
  const row = ([name, ...cells]) =>
    el(
      "tr",
      {},
      el("th", { scope: "row" }, name),
      cells.map((cell) => el("td", {}, cell)),
    );
  return el("table", {}, el("thead", {}, head), el("tbody", {}, rows.map(row)));
}
