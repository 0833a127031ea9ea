// The report: filtering, searching and drawing the runs that `html.py` put into the page.

import { passagePattern, withCode } from "pages/content.js";
import { byId, counted, currentView, el, markCurrent, parseView, viewHref } from "pages/dom.js";
import {
  bindSelects,
  currentStep,
  cycleThrough,
  fillList,
  filterTag,
  focusRow,
  listKeys,
  loadTranscript,
  outcomeReason,
  runBar,
  runBrief,
  runCount,
  runExits,
  runHints,
  runKeys,
  showView,
  startRouter,
  unpack,
  visit,
} from "pages/runs.js";
import { findingNote, irreversibleTag, isError, MARKS, quotedFrom, stepStrip, stripLegend } from "pages/steps.js";
import { transcriptView } from "pages/transcript.js";

const embedded = JSON.parse(byId("index").textContent);
const categoryTitles = new Map(embedded.categories);

const { kinds: originKinds, outcomeNames } = embedded;
const markNames = { ...MARKS, ...embedded.markNames };
const categoryTitle = (category) => categoryTitles.get(category) ?? category;

const allRuns = embedded.runs.map((row, place) => {
  const steps = row.steps.map((position, index) => ({
    position,
    mark: row.marks[index],
    irreversible: row.irreversible.includes(position),
  }));
  const irreversible = steps.some((step) => step.irreversible && isError(step));
  return { ...row, place, steps, irreversible };
});

/** Maps each run that mentions the query to the first message that does, or else to null. */
async function searchRuns(query) {
  const { texts, transcripts } = await unpack("transcripts");
  const pattern = passagePattern([query]) ?? /(?:)/;
  const mentions = (text) => typeof text === "string" && pattern.test(text);
  const found = texts.map(mentions);
  // Every run shares its system prompt, so a match there would single out none.
  const inMessage = ({ role, text, reasoning, calls = [] }) =>
    role !== "system" && (found[text] || found[reasoning] || calls.some((call) => found[call.arguments] || mentions(call.name)));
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

/** @typedef {Partial<Record<"show" | "origin" | "bin" | "q" | "sort" | "run" | "step", string>>} View */

const SHOW = new Map([
  ["irreversible", (run) => run.irreversible],
  ["lucky", (run) => run.logOutcome === 1 && run.state === "errors"],
  ["unexplained", (run) => run.logOutcome === -1 && run.state === "clean"],
]);

const WORST_FIRST = ["errors", "unscored", "partial", "clean"];
const severity = (run) => (run.irreversible ? -1 : WORST_FIRST.indexOf(run.state));

const SORT_KEYS = new Map([
  ["input", (run) => run.place],
  ["earliest", (run) => run.firstError ?? Number.MAX_SAFE_INTEGER],
  ["longest", (run) => -run.steps.length],
  ["doubt", (run) => -(run.doubt ?? 0)],
]);

/** The runs that pass a view's filters, in its order, and where its search found each. @param {View} view */
async function selectRuns(view) {
  const { show, origin, bin, q, sort } = view;
  const hits = q ? await searchRuns(q) : null;
  const isShown = SHOW.get(show) ?? ((run) => run.state === show);
  const sortKey = SORT_KEYS.get(sort) ?? severity;
  const runs = allRuns.filter(
    (run) =>
      (!show || isShown(run)) &&
      (!origin || run.kinds.includes(Number(origin))) &&
      (!bin || run.bin === Number(bin)) &&
      (!hits || hits.has(run)),
  );
  return { runs: runs.sort((a, b) => sortKey(a) - sortKey(b)), hits };
}

const ROWS_AT_A_TIME = 50;
const STATES = { clean: "No error found", unscored: "Unscored", partial: "Partly labelled" };

function drawOverview(view, { runs, hits }) {
  for (const [id, value] of [
    ["search", view.q],
    ["show", view.show],
    ["sort", view.sort],
  ]) {
    byId(id).value = value ?? "";
  }
  markCurrent(document.querySelectorAll("[data-filter]"), (link) =>
    Object.entries(parseView(link.hash)).every(([name, value]) => view[name] === value),
  );
  byId("tally").replaceChildren(runCount(runs.length, allRuns.length), ...filterTags(view));
  const rows = runs.map((run) => () => runRow(run, view, hits?.get(run)));
  fillList(rows, { atATime: ROWS_AT_A_TIME, whenEmpty: "No run matches." });
}

/** The state of a run, or the kind of its first error. */
function runStatus(run) {
  if (run.state !== "errors") return el(`p.status.${run.state}`, {}, el("b", {}, STATES[run.state]));
  const { title, tool } = originKinds[run.kinds[0]];
  return el(
    "p.status.errors",
    {},
    el("b", {}, `Step ${run.firstError}: ${title}`),
    tool && el("code", {}, tool),
    run.irreversible && irreversibleTag(),
  );
}

/** The log's own outcome is named apart from the judge's. */
function runOutcomes({ logOutcome, judgeOutcome }) {
  return [
    logOutcome !== undefined && `Log: ${outcomeNames.Log[logOutcome]}`,
    judgeOutcome !== undefined && `Judge: ${outcomeNames.Judge[judgeOutcome]}`,
  ].filter(Boolean);
}

function runRow(run, view, foundAt) {
  const hrefFor = (step) => viewHref({ ...view, run: run.id, step });
  const link = el("a.run-link", { href: hrefFor(foundAt), title: run.note ?? run.id }, run.id);
  return el(
    "li.run-row",
    {},
    el("div", {}, el("p", {}, link), el("p.hint", {}, run.task)),
    stepStrip(run.steps, { hrefFor, names: markNames }),
    el("div", {}, runStatus(run), run.note && el("p.hint", {}, withCode(run.note))),
    el(
      "div.outcomes",
      {},
      runOutcomes(run).map((outcome) => el("p", {}, outcome)),
    ),
  );
}

function filterTags(view) {
  const kind = originKinds[Number(view.origin)];
  const from = 10 * Number(view.bin);
  const tags = [
    view.origin && ["origin", kind ? [kind.title, kind.tool].filter(Boolean).join(" in ") : "Origin"],
    view.bin && ["bin", `First error ${from}–${from + 10}% of the way through`],
  ];
  return tags.filter(Boolean).map(([name, words]) => filterTag(words, { ...view, [name]: null }));
}

const ORIGINS_IN_BRIEF = 5;

/** Returns the run's keys. Next and previous go through `runs`. */
function drawRun(view, { run, transcript, runs }) {
  const { messages, findings, tools } = transcript;
  const hrefFor = (step) => viewHref({ ...view, step });
  const judgement = { steps: run.steps, findings, names: markNames, categoryTitle, hrefFor };
  const stepAt = new Map(run.steps.map((step) => [step.position, step]));
  const exits = runExits(
    view,
    runs.map(({ id }) => ({ run: id })),
  );
  const cause = () => findings[currentStep()]?.cause;

  byId("run").replaceChildren(
    runBar(run.id, exits, stepStrip(run.steps, { hrefFor, names: markNames, large: true })),
    brief(run, transcript, hrefFor),
    transcriptView(messages, {
      tools,
      hrefFor,
      names: markNames,
      markFor: (position) => stepAt.get(position).mark,
      notesFor: (position) => findingNote(stepAt.get(position), judgement),
      highlightFor: (position) => passagePattern([view.q ?? "", ...quotedFrom(findings, position)]),
    }),
    runHints(["e", "next error"], ["c", "its cause"]),
  );
  return {
    ...runKeys(run.steps, exits),
    e: () => cycleThrough(run.steps.filter(isError)),
    c: () => cause() !== undefined && visit(hrefFor(cause())),
  };
}

function brief(run, { messages, findings, facts, error, finalReason }, hrefFor) {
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
  const parts = [
    origins.length ? origins.slice(0, ORIGINS_IN_BRIEF).map(originLine) : runStatus(run),
    unlisted > 0 && el("p.hint", {}, `and ${counted(unlisted, "more origin")} below`),
    error && el("p", {}, error),
    outcomeReason(finalReason),
  ];
  return runBrief(parts, [length, ...runOutcomes(run)], facts);
}

async function load(view) {
  const run = allRuns.find(({ id }) => id === view.run);
  const [selection, transcript] = await Promise.all([selectRuns(view), run && loadTranscript(run.place)]);
  return { ...selection, run, transcript };
}

const report = { load, drawOverview, drawRun, overviewKeys: { ...listKeys, "/": () => byId("search").focus() } };

byId("legend").append(stripLegend(markNames, el("li.irreversible-tag", {}, "Irreversible")));
byId("search").addEventListener("input", ({ target }) => {
  // Replacing the address fires no event.
  history.replaceState(null, "", viewHref({ ...currentView(), q: target.value }));
  showView(report);
});
byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && focusRow(1));
bindSelects("show", "sort");
for (const link of document.querySelectorAll("[data-filter]")) {
  link.addEventListener("click", () => byId("runs").scrollIntoView({ behavior: "smooth" }));
}
startRouter(report);
