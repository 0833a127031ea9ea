// The runs that `payload.py` put into the page.

import { passagePattern } from "./content.js";
import { byId } from "./dom.js";
import { unpack, withTexts } from "./packed.js";
import { MARKS, isError } from "./strip.js";

const embedded = JSON.parse(byId("index").textContent);
const categoryTitles = new Map(embedded.categories);

export const originKinds = embedded.kinds;
export const { outcomeNames } = embedded;
export const markNames = { ...MARKS, ...embedded.markNames };
export const categoryTitle = (category) => categoryTitles.get(category) ?? category;

export const allRuns = embedded.runs.map((row, place) => {
  const steps = row.steps.map((position, index) => ({
    position,
    mark: row.marks[index],
    irreversible: row.irreversible.includes(position),
  }));
  const irreversible = steps.some((step) => step.irreversible && isError(step));
  return { ...row, place, steps, irreversible };
});

/** A run's transcript, with its texts looked up. */
export async function loadTranscript(run) {
  const { texts, transcripts } = await unpack("transcripts");
  const { conversation, ...rest } = transcripts[run.place];
  return { ...rest, ...withTexts(conversation, texts) };
}

/** Maps each run that mentions the query to the first message that does, or else to null. */
export async function searchRuns(query) {
  const { texts, transcripts } = await unpack("transcripts");
  const pattern = passagePattern([query]) ?? /(?:)/;
  const mentions = (text) => typeof text === "string" && pattern.test(text);
  const found = texts.map(mentions);
  // Every run shares its system prompt, so a match there would single out none.
  const inMessage = ({ role, text, reasoning, calls = [] }) =>
    role !== "system" &&
    (found[text] || found[reasoning] || calls.some((call) => found[call.arguments] || mentions(call.name)));
  const inFinding = ({ reason, category }) => mentions(reason) || mentions(categoryTitle(category));

  const hits = new Map();
  for (const run of allRuns) {
    const { conversation, findings, facts, error, finalReason } = transcripts[run.place];
    const position = conversation.messages.findIndex(inMessage);
    const aboutRun = [run.id, error, finalReason, ...Object.values(facts)];
    if (position >= 0) hits.set(run, position);
    else if (aboutRun.some(mentions) || Object.values(findings).some(inFinding)) hits.set(run, null);
  }
  return hits;
}
