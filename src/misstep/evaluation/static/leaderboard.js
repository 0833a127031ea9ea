// The leaderboard: its switches, and each judge's disagreements with the labels.

import { passagePattern, withCode } from "pages/content.js";
import { byId, counted, currentView, el, parseView, viewHref } from "pages/dom.js";
import { changeView, changingLinks, fillList, startRouter } from "pages/router.js";
import {
  bindSelects,
  cycleThrough,
  filterTag,
  listKeys,
  loadTranscript,
  outcomeReason,
  runBar,
  runBrief,
  runCount,
  runExits,
  runHints,
  runKeys,
  runLink,
  unpack,
} from "pages/runs.js";
import { sortableTable } from "pages/sorting.js";
import { findingNote, MARKS, markIcon, quotedFrom, stripLegend } from "pages/steps.js";
import { stepsWithoutText, transcriptView } from "pages/transcript.js";

/**
 * @typedef {Partial<Record<"metric" | "subset" | "judge" | "truly" | "called" | "call" | "sort" | "run" | "step", string>>} View
 * @typedef {import("pages/steps.js").Step & {trueMark: string, truly: string, called: string, disputed: boolean}} PairedStep
 * @typedef {{run: object, dissent: object, steps: PairedStep[]}} Dispute
 */

const judgeNames = [...byId("judge").options].map(({ value }) => value);
const categoryTitles = new Map(JSON.parse(byId("categories").textContent));
const MARK_OF = { 1: "good", 0: "neutral", "-1": "origin", none: "unlabelled" };

const categoryTitle = (category) => categoryTitles.get(category) ?? category;

/** The judge that a view names, or else the best. */
const judgeOf = ({ judge }) => (judgeNames.includes(judge) ? judge : judgeNames[0]);

/** @returns {Promise<Dispute[]>} */
async function loadDisputes(judge) {
  const [runs, dissents] = await Promise.all([unpack("disputed"), unpack(`dissents-${judgeNames.indexOf(judge)}`)]);
  return dissents.map((dissent) => {
    const run = runs[dissent.place];
    return { run, dissent, steps: pairedSteps(run, dissent) };
  });
}

const isInCell = (step, view) => step.truly === view.truly && step.called === view.called;

/** @param {Dispute} dispute @param {View} view */
const passesFilters = ({ run, dissent, steps }, view) =>
  (!view.subset || run.subset === view.subset) &&
  (!view.call || dissent.call === view.call) &&
  (!view.truly || steps.some((step) => isInCell(step, view)));

/** The step that a view's filter is about, or else the first in dispute. A failure is about no step. */
function stepInQuestion({ run, dissent, steps }, view) {
  if (dissent.error) return undefined;
  if (view.truly) return steps.find((step) => isInCell(step, view));
  const firstError = view.call && steps.find(({ position }) => [run.firstError, dissent.firstError].includes(position));
  return firstError || steps.find(({ disputed }) => disputed);
}

function pairedSteps(run, { labels, findings }) {
  const positions = new Set([...run.steps, ...Object.keys(labels).map(Number)]);
  return [...positions]
    .sort((a, b) => a - b)
    .map((position) => {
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

const SIGNS = new Map([
  ["1", "+1"],
  ["0", "0"],
  ["-1", "−1"],
  ["none", "nothing"],
]);
const CALLS = new Map([
  ["exact", "First error right"],
  ["rightly_none", "Rightly no error"],
  ["early", "First error called early"],
  ["late", "First error called late"],
  ["missed", "First error missed"],
  ["invented", "Error invented"],
  ["unscored", "Unscored"],
]);

const callTitle = (call) => CALLS.get(call) ?? call;

const cellTitle = ({ truly, called }) =>
  `truly ${SIGNS.get(truly)}, ${called === "none" ? "given no label" : `called ${SIGNS.get(called)}`}`;

function drawDisputes(view, { judge, disputes, listed }) {
  const inCell = listed.flatMap(({ steps }) => steps.filter((step) => isInCell(step, view)));
  const tags = [
    view.truly && filterTag(`${counted(inCell.length, "step")} ${cellTitle(view)}`, { ...view, truly: null, called: null }),
    view.call && filterTag(callTitle(view.call), { ...view, call: null }),
  ];
  const tally = el("span", {}, `${runCount(listed.length, disputes.length)} for `, el("b", {}, judge));
  byId("tally").replaceChildren(tally, ...tags.filter(Boolean));
  const whenEmpty = disputes.length ? "No run matches." : "This judge agrees with every label.";
  fillList(
    listed.map((dispute) => () => disputeRow(dispute, view)),
    { atATime: 12, whenEmpty },
  );
}

/** The true labels above the judge's, step by step, so that the two stay in line when they wrap. */
function pairedStrip(steps, { hrefFor, large = false }) {
  const pairs = steps.map(({ position, trueMark, mark, disputed }) => {
    const title = `Step ${position}\nTruly: ${MARKS[trueMark]}\nJudge: ${MARKS[mark]}`;
    const link = { href: hrefFor(position), title, tabindex: -1, "data-step": position };
    return el(`a.pair${disputed ? ".disputed" : ""}`, link, markIcon(trueMark), markIcon(mark));
  });
  const strip = el(`div.strip${large ? ".large" : ""}`, { role: "group", "aria-label": "Steps" }, pairs);
  const sides = el("div.sides", { "aria-hidden": "true" }, el("span", {}, "True"), el("span", {}, "Judge"));
  return el("div.paired", {}, sides, strip);
}

/** A reward model's score. It has three digits, as one near the threshold would round across it. */
function stepScore({ probabilities } = {}) {
  const isTwoWay = probabilities && Object.keys(probabilities).sort().join() === "-1,1";
  return isTwoWay ? `Step score ${probabilities[1].toFixed(3)}` : null;
}

function disputeRow(dispute, view) {
  const { run, dissent, steps } = dispute;
  const hrefFor = (step) => viewHref({ ...view, run: run.id, step });
  const step = stepInQuestion(dispute, view);
  const finding = dissent.findings?.[step?.position];
  const link = el("a.run-link", { href: hrefFor(step?.position), title: run.id }, run.id);
  const disputed = steps.filter((each) => each.disputed).length;
  return el(
    "li.run-row.dispute",
    {},
    el("div", {}, el("p", {}, link), el("p.hint", {}, run.hasText ? run.task : `${run.subset}, labels only`)),
    pairedStrip(steps, { hrefFor }),
    el(
      "div",
      {},
      el("p", {}, el("b", {}, step ? `Step ${step.position}: ${cellTitle(step)}` : callTitle(dissent.call))),
      el("p.hint", {}, withCode(dissent.error ?? finding?.reason ?? stepScore(finding) ?? "")),
    ),
    el("div.outcomes", {}, el("p", {}, callTitle(dissent.call)), el("p", {}, `${counted(disputed, "step")} in dispute`)),
  );
}

const OUTCOMES = { 1: "; the run passed", 0: "; the outcome is neutral", "-1": "; the run failed" };

/** Draws the true labels beside the judge's. */
function drawDispute(view, { judge, disputes, listed, run: dispute, transcript }) {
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
  const parent = transcript.facts["Started by"];
  const relatives = disputes.some((each) => each.run.id === parent) && { "Started by": runLink(view, parent) };
  return {
    parts: [
      bar,
      disputeBrief(dispute, judge, { ...transcript.facts, ...relatives }, hrefFor),
      transcript.messages ? transcriptView(transcript.messages, options) : stepsWithoutText([...stepAt.keys()], options),
      runHints(["d", "next step in dispute"]),
    ],
    keys: { ...runKeys(steps, exits), d: () => cycleThrough(steps.filter(({ disputed }) => disputed)) },
  };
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
  const parts = [
    el("h2", {}, `${callTitle(dissent.call)}, with ${disputed} of ${counted(steps.length, "step")} in dispute`),
    side("The labels", run),
    dissent.call === "unscored"
      ? el("p", {}, el("b", {}, `${judge}: `), dissent.error ?? "it stopped short, with no error found")
      : side(judge, dissent),
    outcomeReason(dissent.finalReason),
    !dissent.findings && el("p.notice", {}, "To stay quick, this page leaves out the judge's reasons for this run."),
  ];
  return runBrief(parts, [`Subset: ${run.subset}`], facts);
}

const boards = [...document.querySelectorAll(".board")];
const links = byId("overview").querySelectorAll("a[href]");
const aimLinks = changingLinks(links);
const sorters = [...document.querySelectorAll(".board, #tables table")].map(sortableTable);

/** Where the effect of a view, or of a change to it, is seen. */
const sectionFor = ({ judge, call, truly }) => (call || truly ? byId("runs") : judge ? byId("diagnosis") : null);

async function load(view) {
  // Older links chose the list's subset apart from the ranking's.
  const subset = view.within ?? view.subset;
  Object.assign(view, { within: null, subset: boards.some(({ dataset }) => dataset.subset === subset) ? subset : "" });
  const judge = judgeOf(view);
  const disputes = await loadDisputes(judge);
  const run = disputes.find((dispute) => dispute.run.id === view.run);
  const listed = disputes.filter((dispute) => passesFilters(dispute, view));
  return { judge, disputes, listed, run, transcript: run && (await loadTranscript(run.dissent.place)) };
}

function drawOverview(view, loaded) {
  const { metric = boards[0].dataset.metric, subset } = view;
  const ofSubset = boards.filter(({ dataset }) => dataset.subset === subset);
  const chosen = ofSubset.find(({ dataset }) => dataset.metric === metric) ?? ofSubset[0];
  for (const board of boards) board.hidden = board !== chosen;
  for (const panels of document.querySelectorAll("[data-judge]")) {
    panels.hidden = panels.dataset.judge !== loaded.judge || panels.dataset.subset !== subset;
  }
  for (const sort of sorters) sort(view.sort);
  byId("judge").value = loaded.judge;
  byId("within").value = subset;
  aimLinks(view);
  drawDisputes(view, loaded);
}

for (const link of links) {
  const section = sectionFor(parseView(link.getAttribute("href")));
  link.addEventListener("click", () => section?.scrollIntoView({ behavior: "smooth" }));
}
bindSelects("judge");
byId("within").addEventListener("change", ({ target }) => changeView({ within: null, subset: target.value }));
byId("legend").append(stripLegend(MARKS, el("li", {}, el("span.pair.disputed"), "In dispute")));

await startRouter({ load, drawOverview, drawRun: drawDispute, overviewKeys: listKeys });
sectionFor(currentView())?.scrollIntoView();
