// One run in the report: its strip, what went wrong in brief, and the transcript.

import { viewHref } from "./address.js";
import { passagePattern, withCode } from "./content.js";
import { byId, counted, el } from "./dom.js";
import { findingNote, irreversibleTag, quotedFrom } from "./finding.js";
import { categoryTitle, markNames } from "./report-data.js";
import { runOutcomes, runStatus } from "./report-list.js";
import { currentStep, cycleThrough, keyHints, runBar, runExits, runKeys, visit } from "./run-frame.js";
import { isError, stepStrip } from "./strip.js";
import { transcriptView } from "./transcript.js";

const ORIGINS_IN_BRIEF = 5;

/** Draws a run, and returns its keys. `listed` holds the runs that next and previous go through. */
export function drawRun(run, transcript, view, listed) {
  const { messages, findings, tools } = transcript;
  const hrefFor = (step) => viewHref({ ...view, step });
  const judgement = { steps: run.steps, findings, names: markNames, categoryTitle, hrefFor };
  const stepAt = new Map(run.steps.map((step) => [step.position, step]));
  const exits = runExits(view, listed.map(({ id }) => ({ run: id })));
  const cause = () => findings[currentStep()]?.cause;

  byId("run").replaceChildren(
    runBar(run.id, exits, stepStrip(run.steps, { hrefFor, names: markNames, large: true })),
    runBrief(run, transcript, hrefFor),
    transcriptView(messages, {
      tools,
      hrefFor,
      names: markNames,
      markFor: (position) => stepAt.get(position).mark,
      notesFor: (position) => findingNote(stepAt.get(position), judgement),
      highlightFor: (position) => passagePattern([view.q ?? "", ...quotedFrom(findings, position)]),
    }),
    keyHints(["e", "next error"], ["c", "its cause"]),
  );
  return {
    ...runKeys(run.steps, exits),
    e: () => cycleThrough(run.steps.filter(isError)),
    c: () => cause() !== undefined && visit(hrefFor(cause())),
  };
}

function runBrief(run, { messages, findings, facts, error, finalReason }, hrefFor) {
  const origins = run.steps.filter(({ mark }) => mark === "origin");
  const originLine = ({ position, irreversible }) => {
    const { category, reason } = findings[position] ?? {};
    const title = `Step ${position}${category ? `: ${categoryTitle(category)}` : ""}`;
    const link = el("b", {}, el("a", { href: hrefFor(position) }, title));
    const head = el("p.status.errors", {}, link, irreversible && irreversibleTag());
    return el("div", {}, head, el("p", {}, withCode(reason)));
  };
  const unlisted = origins.length - ORIGINS_IN_BRIEF;
  const length = `${counted(run.steps.length, "step")} in ${counted(messages.length, "message")}`;
  const details = [length, ...runOutcomes(run), ...Object.entries(facts).map((fact) => fact.join(": "))];
  return el(
    "section.card.run-brief",
    { "aria-label": "In brief" },
    origins.length ? origins.slice(0, ORIGINS_IN_BRIEF).map(originLine) : runStatus(run),
    unlisted > 0 && el("p.hint", {}, `and ${counted(unlisted, "more origin")} below`),
    error && el("p", {}, error),
    finalReason && el("p", {}, el("b", {}, "The judge on the outcome: "), withCode(finalReason)),
    el("p.hint.facts", {}, details.map((detail) => el("span", {}, detail))),
  );
}
