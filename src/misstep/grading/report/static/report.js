// The report: filtering, searching and drawing the runs that `html.py` put into the page.

import { accountView } from "pages/account.js";
import { passagePattern, withCode } from "pages/content.js";
import { byId, counted, currentView, el, viewHref } from "pages/dom.js";
import { changeView, changingLinks, fillList, startRouter, visit } from "pages/router.js";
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
} from "pages/runs.js";
import { addFinder, searchRuns } from "pages/search.js";
import { findingNote, fixLine, irreversibleTag, isError, MARKS, quotedFrom, stepStrip, stripLegend, unverifiedTag } from "pages/steps.js";
import { isTeam, transcriptView } from "pages/transcript.js";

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
  return { looks: [], ...row, place, steps, irreversible };
});

const runsById = new Map(allRuns.map((run) => [run.id, run]));

/** Older links name a kind of origin by its place in the list. */
const kindOf = ({ origin }) => (/^\d+$/.test(origin) ? originKinds[origin] : originKinds.find(({ name }) => name === origin));

/** The origin that a view's filters are about, if they are about one. */
function originInQuestion({ origins }, view, kind) {
  const ofKind = origins.filter((origin) => !view.origin || originKinds[origin.kind] === kind);
  const irreversible = view.show === "irreversible" && ofKind.find((origin) => origin.irreversible);
  return irreversible || (view.origin && ofKind[0]) || undefined;
}

/** @typedef {Partial<Record<"show" | "origin" | "bin" | "q" | "sort" | "run" | "step", string>>} View */

const SHOW = new Map([
  ["irreversible", (run) => run.irreversible],
  ["look", (run) => run.looks.length > 0],
  ["lucky", (run) => run.logOutcome === 1 && run.state === "errors"],
  ["unexplained", (run) => run.logOutcome === -1 && run.state !== "errors"],
]);

const WORST_FIRST = ["errors", "unscored", "partial", "look", "clean"];
const standing = ({ state, looks }) => (state === "clean" && looks.length ? "look" : state);
const severity = (run) => (run.irreversible ? -1 : WORST_FIRST.indexOf(standing(run)));

const SORT_KEYS = new Map([
  ["input", (run) => run.place],
  ["earliest", (run) => run.origins[0]?.step ?? Number.MAX_SAFE_INTEGER],
  ["longest", (run) => -run.steps.length],
  ["doubt", (run) => -(run.doubt ?? 0)],
]);

/** The runs that pass a view's filters, in its order, and the message that each opens at. @param {View} view */
async function selectRuns(view) {
  const { show, origin, bin, q, sort } = view;
  const hits = q ? await searchRuns(q, allRuns, categoryTitle) : null;
  const kind = kindOf(view);
  const originOf = (run) => originInQuestion(run, view, kind);
  const isShown = SHOW.get(show) ?? ((run) => run.state === show);
  const sortKey = SORT_KEYS.get(sort) ?? severity;
  const runs = allRuns.filter(
    (run) => (!show || isShown(run)) && (!origin || originOf(run)) && (!bin || run.bin === Number(bin)) && (!hits || hits.has(run)),
  );
  const opensAt = (run) => hits?.get(run) ?? originOf(run)?.step ?? (show === "look" ? run.looks[0] : undefined);
  return { runs: runs.sort((a, b) => sortKey(a) - sortKey(b)), originOf, opensAt };
}

const ROWS_AT_A_TIME = 50;
const STATES = { clean: "No error found", unscored: "Unscored", partial: "Partly labelled" };

const aimFilters = changingLinks(document.querySelectorAll("[data-filter]"));

function drawOverview(view, { runs, originOf, opensAt }) {
  for (const [id, value] of [
    ["search", view.q?.replace(/[\r\n]/g, " ")],
    ["show", view.show],
    ["sort", view.sort],
  ]) {
    byId(id).value = value ?? "";
  }
  aimFilters(view);
  byId("tally").replaceChildren(runCount(runs.length, allRuns.length), ...filterTags(view));
  const rows = runs.map((run) => () => runRow(run, view, originOf(run), opensAt(run)));
  const isUnknown = view.origin && !kindOf(view);
  const whenEmpty = isUnknown
    ? `This page holds no origin called “${view.origin}”. The link may be from another grading.`
    : "No run matches.";
  fillList(rows, { atATime: ROWS_AT_A_TIME, whenEmpty });
}

/** The state of a run, or the kind of one origin: its first, unless another is asked for. */
function runStatus(run, origin) {
  if (run.state !== "errors") return el(`p.status.${run.state}`, {}, el("b", {}, STATES[run.state]));
  const { kind, step } = origin ?? run.origins[0];
  const { title, tool } = originKinds[kind];
  return el(
    "p.status.errors",
    {},
    el("b", {}, `Step ${step}: ${title}`),
    tool && el("code", {}, tool),
    (origin ?? run).irreversible && irreversibleTag(),
  );
}

/** The log's own outcome is named apart from the judge's. */
function runOutcomes({ logOutcome, judgeOutcome }) {
  return [
    logOutcome !== undefined && `Log: ${outcomeNames.Log[logOutcome]}`,
    judgeOutcome !== undefined && `Judge: ${outcomeNames.Judge[judgeOutcome]}`,
  ].filter(Boolean);
}

const lookStatus = (title) => el("p.status.look", {}, el("b", {}, title));
const lookTitle = (step) => `Step ${step}: Worth a look`;

function runRow(run, view, origin, opensAt) {
  const isLook = standing(run) === "look" || (view.show === "look" && !origin);
  const { note } = isLook ? run : (origin ?? run.origins[0] ?? run);
  const hrefFor = (step) => viewHref({ ...view, run: run.id, step });
  const link = el("a.run-link", { href: hrefFor(opensAt), title: note || run.id }, run.name ?? run.id);
  return el(
    "li.run-row",
    {},
    el("div", {}, el("p", {}, link), el("p.hint", {}, run.task)),
    stepStrip(run.steps, { hrefFor, names: markNames }),
    el("div", {}, isLook ? lookStatus(lookTitle(run.looks[0])) : runStatus(run, origin), note ? el("p.hint", {}, withCode(note)) : null),
    el(
      "div.outcomes",
      {},
      runOutcomes(run).map((outcome) => el("p", {}, outcome)),
    ),
  );
}

function filterTags(view) {
  const kind = kindOf(view);
  const from = 10 * Number(view.bin);
  const tags = [
    view.origin && ["origin", kind ? [kind.title, kind.tool].filter(Boolean).join(" in ") : "Unknown origin"],
    view.bin && ["bin", `First error ${from}–${from + 10}% of the way through`],
  ];
  return tags.filter(Boolean).map(([name, words]) => filterTag(words, { ...view, [name]: null }));
}

const ORIGINS_IN_BRIEF = 5;

/** Next and previous go through `runs`. */
function drawRun(view, { run, transcript, runs, opensAt }) {
  const { messages, findings, tools } = transcript;
  const hrefFor = (step) => viewHref({ ...view, step });
  const search = passagePattern([view.q ?? ""]);
  const judgement = { steps: run.steps, findings, names: markNames, categoryTitle, hrefFor, search };
  const stepAt = new Map(run.steps.map((step) => [step.position, step]));
  const exits = runExits(
    view,
    runs.map((each) => ({ run: each.id, step: opensAt(each) })),
  );
  const cause = () => findings[currentView().step]?.cause;

  const bar = runBar(run.name ?? run.id, exits, stepStrip(run.steps, { hrefFor, names: markNames, large: true }));
  const turns = transcriptView(messages, {
    tools,
    hrefFor,
    search,
    names: markNames,
    markFor: (position) => stepAt.get(position).mark,
    notesFor: (position) => findingNote(stepAt.get(position), judgement),
    highlightFor: (position) => passagePattern(quotedFrom(findings, position)),
  });
  const finder = addFinder(bar, turns, view.q);
  const hints = runHints(["e", "next error"], ["c", "its cause"], ["/", "search"], ["f F", "next and previous match"]);
  return {
    parts: [bar, brief(run, transcript, view), el("h2.unseen", {}, "Transcript"), turns, hints],
    onArrival: finder.onArrival,
    keys: {
      ...runKeys(run.steps, exits),
      ...finder.keys,
      e: () => cycleThrough(run.steps.filter(isError)),
      c: () => cause() !== undefined && visit(hrefFor(cause())),
    },
  };
}

/** Links to the run that started this one, and to those that it started, where the page holds them. */
function relatives(run, view) {
  const children = allRuns.filter(({ parent }) => parent === run.id);
  return {
    ...(runsById.has(run.parent) && { "Started by": runLink(view, run.parent) }),
    ...(children.length && { "Sub-agents": children.map(({ id }, place) => [place > 0 && ", ", runLink(view, id)]) }),
  };
}

function brief(run, { messages, findings, facts, error, finalReason, account }, view) {
  const hrefFor = (step) => viewHref({ ...view, step });
  const origins = run.steps.filter(({ mark }) => mark === "origin");
  const originLine = ({ position, irreversible }) => {
    const { category, reason, fix, unverified } = findings[position] ?? {};
    const agent = isTeam(messages) && messages[position].name;
    const title = `Step ${position}${agent ? `, ${agent}` : ""}${category ? `: ${categoryTitle(category)}` : ""}`;
    const link = el("b", {}, el("a", { href: hrefFor(position) }, title));
    const head = el("p.status.errors", {}, link, irreversible && irreversibleTag(), unverified > 0 && unverifiedTag());
    return el("div", {}, head, el("p", {}, withCode(reason)), fixLine(fix));
  };
  const lookLine = (step) =>
    el("div", {}, lookStatus(el("a", { href: hrefFor(step) }, lookTitle(step))), el("p", {}, withCode(findings[step].reason)));
  const listed = (items, line, noun) => [
    items.slice(0, ORIGINS_IN_BRIEF).map(line),
    items.length > ORIGINS_IN_BRIEF && el("p.hint", {}, `and ${counted(items.length - ORIGINS_IN_BRIEF, noun)} below`),
  ];
  const length = `${counted(run.steps.length, "step")} in ${counted(messages.length, "message")}`;
  const found = [
    origins.length ? listed(origins, originLine, "more origin") : standing(run) !== "look" && runStatus(run),
    listed(run.looks, lookLine, "more step"),
    error && el("p", {}, error),
  ];
  const parts = [account ? accountView(account, { messages, findings: found, hrefFor }) : found, outcomeReason(finalReason)];
  return runBrief(parts, [length, ...runOutcomes(run)], { ...facts, ...relatives(run, view) });
}

async function load(view) {
  const run = runsById.get(view.run);
  const [selection, transcript] = await Promise.all([selectRuns(view), run && loadTranscript(run.place)]);
  return { ...selection, run, transcript };
}

const report = { load, drawOverview, drawRun, overviewKeys: { ...listKeys, "/": () => byId("search").focus() } };

byId("legend").append(stripLegend(markNames, el("li.irreversible-tag", {}, "Irreversible")));
byId("search").addEventListener("input", ({ target }) => changeView({ q: target.value }, { replace: true }));
byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && byId("list").querySelector(".run-link")?.focus());
bindSelects("show", "sort");
for (const link of document.querySelectorAll("[data-filter]")) {
  link.addEventListener("click", () => byId("runs").scrollIntoView({ behavior: "smooth" }));
}
startRouter(report);
