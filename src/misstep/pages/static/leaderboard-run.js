// One run, with the true labels beside the judge's.

import { viewHref } from "./address.js";
import { passagePattern, withCode } from "./content.js";
import { byId, counted, el } from "./dom.js";
import { findingNote, quotedFrom } from "./finding.js";
import { categoryTitle, stepInQuestion } from "./leaderboard-data.js";
import { callTitle, pairedStrip, stepScore } from "./leaderboard-list.js";
import { cycleThrough, keyHints, runBar, runExits, runKeys } from "./run-frame.js";
import { MARKS } from "./strip.js";
import { stepsWithoutText, transcriptView } from "./transcript.js";

const OUTCOMES = { 1: "; the run passed", 0: "; the outcome is neutral", "-1": "; the run failed" };

/** Draws a run, and returns its keys. */
export function drawDispute(view, { judge, listed, run: dispute, transcript }) {
  const { run, dissent, steps } = dispute;
  const findings = dissent.findings ?? {};
  const hrefFor = (step) => viewHref({ ...view, step });
  const judgement = { steps, findings, names: MARKS, categoryTitle, hrefFor };
  const stepAt = new Map(steps.map((step) => [step.position, step]));
  const openings = listed.map((each) => ({ run: each.run.id, step: stepInQuestion(each, view)?.position }));
  const exits = runExits(view, openings);
  const options = {
    tools: transcript.tools,
    hrefFor,
    names: MARKS,
    markFor: (position) => stepAt.get(position).trueMark,
    notesFor: (position) => bothLabels(stepAt.get(position), judgement),
    highlightFor: (position) => passagePattern(quotedFrom(findings, position)),
  };

  const bar = runBar(run.id, exits, pairedStrip(steps, { hrefFor, large: true }));
  // In the bar, these are in view at whichever step the run opens.
  bar.append(el("p.hint", {}, "Judged by ", el("b", {}, judge), ". ", !transcript.messages && whyNoText(run)));
  byId("run").replaceChildren(
    bar,
    disputeBrief(dispute, judge, transcript.facts, hrefFor),
    transcript.messages ? transcriptView(transcript.messages, options) : stepsWithoutText([...stepAt.keys()], options),
    keyHints(["d", "next step in dispute"]),
  );
  return { ...runKeys(steps, exits), d: () => cycleThrough(steps.filter(({ disputed }) => disputed)) };
}

function whyNoText({ hasText }) {
  if (hasText) return "To stay quick, this page leaves out this run's text. Score fewer runs to read it.";
  return withCode("These labels came without the run's text. To read it, score again and add `--labels` with the whole runs.");
}

function bothLabels(step, judgement) {
  const finding = judgement.findings[step.position] ?? {};
  const score = stepScore(finding);
  const plain = (mark) => el(`div.finding.${mark}`, {}, el("div.finding-head", {}, el("b.label", {}, MARKS[mark])));
  const [truth, given] = [plain(step.trueMark), findingNote(step, judgement) ?? plain(step.mark)];
  if (score) given.querySelector(".probabilities").replaceWith(el("span.probabilities", {}, score));
  truth.firstChild.prepend(el("span.side", {}, "True"));
  given.firstChild.prepend(el("span.side", {}, "Judge"));
  const sign = el("b.differs", { role: "img", title: "In dispute" }, "≠");
  return el(`div.versus${step.disputed ? ".disputed" : ""}`, {}, truth, step.disputed && sign, given);
}

function disputeBrief({ run, dissent, steps }, judge, facts, hrefFor) {
  const side = (name, { firstError, outcome }) => {
    const link = el("a", { href: hrefFor(firstError) }, `step ${firstError}`);
    const error = firstError === undefined ? "no error" : ["first error at ", link];
    return el("p", {}, el("b", {}, `${name}: `), error, OUTCOMES[outcome]);
  };
  const disputed = steps.filter((step) => step.disputed).length;
  const details = [["Subset", run.subset], ...Object.entries(facts)].map((fact) => el("span", {}, fact.join(": ")));
  return el(
    "section.card.run-brief",
    { "aria-label": "In brief" },
    el("h2", {}, `${callTitle(dissent.call)}, with ${disputed} of ${counted(steps.length, "step")} in dispute`),
    side("The labels", run),
    dissent.call === "unscored"
      ? el("p", {}, el("b", {}, `${judge}: `), dissent.error ?? "it stopped short, with no error found")
      : side(judge, dissent),
    dissent.finalReason && el("p", {}, el("b", {}, "The judge on the outcome: "), withCode(dissent.finalReason)),
    !dissent.findings && el("p.notice", {}, "To stay quick, this page leaves out the judge's reasons for this run."),
    el("p.hint.facts", {}, details),
  );
}
