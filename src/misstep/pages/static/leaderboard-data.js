// The disagreements that `disagreements.py` put into the page.

import { byId } from "./dom.js";
import { unpack, withTexts } from "./packed.js";

/**
 * @typedef {Partial<Record<"metric" | "subset" | "judge" | "truly" | "called" | "call" | "within" | "run" | "step", string>>} View
 * @typedef {import("./strip.js").Step & {trueMark: string, truly: string, called: string, disputed: boolean}} PairedStep
 * @typedef {{run: object, dissent: object, steps: PairedStep[]}} Dispute
 */

const judgeNames = [...byId("judge").options].map(({ value }) => value);
const categoryTitles = new Map(JSON.parse(byId("categories").textContent));
const MARK_OF = { 1: "good", 0: "neutral", "-1": "origin", none: "unlabelled" };

export const categoryTitle = (category) => categoryTitles.get(category) ?? category;

/** The judge that a view names, or else the best. */
export const judgeOf = ({ judge }) => (judgeNames.includes(judge) ? judge : judgeNames[0]);

/** @returns {Promise<Dispute[]>} */
export async function loadDisputes(judge) {
  const [runs, dissents] = await Promise.all([unpack("disputed"), unpack(`dissents-${judgeNames.indexOf(judge)}`)]);
  return dissents.map((dissent) => {
    const run = runs[dissent.place];
    return { run, dissent, steps: pairedSteps(run, dissent) };
  });
}

/** It has no `messages` where the page does not hold the run's text. */
export async function loadTranscript({ dissent: { place } }) {
  const { texts, conversations, facts } = await unpack("transcripts");
  return { facts: facts[place], ...(conversations[place] && withTexts(conversations[place], texts)) };
}

export const isInCell = (step, view) => step.truly === view.truly && step.called === view.called;

/** @param {Dispute} dispute @param {View} view */
export const passesFilters = ({ run, dissent, steps }, view) =>
  (!view.within || run.subset === view.within) &&
  (!view.call || dissent.call === view.call) &&
  (!view.truly || steps.some((step) => isInCell(step, view)));

/** The step that a view's filter is about, or else the first in dispute. A failure is about no step. */
export function stepInQuestion({ run, dissent, steps }, view) {
  if (dissent.error) return undefined;
  if (view.truly) return steps.find((step) => isInCell(step, view));
  const firstError = view.call && steps.find(({ position }) => [run.firstError, dissent.firstError].includes(position));
  return firstError || steps.find(({ disputed }) => disputed);
}

function pairedSteps(run, { labels, findings }) {
  const positions = new Set([...run.steps, ...Object.keys(labels).map(Number)]);
  return [...positions].sort((a, b) => a - b).map((position) => {
    const [truly, called] = [run.labels, labels].map((own) => String(own[position] ?? "none"));
    const { cause, irreversible = false } = findings?.[position] ?? {};
    const isSymptom = called === "-1" && cause < position && labels[cause] === -1;
    return {
      position,
      truly,
      called,
      irreversible,
      trueMark: MARK_OF[truly],
      mark: isSymptom ? "symptom" : MARK_OF[called],
      disputed: truly !== "none" && truly !== called,
    };
  });
}
