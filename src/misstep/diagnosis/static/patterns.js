// The page of a diagnosis: the list of failed runs, and the frame round one that is open.

import { withCode } from "pages/content.js";
import { byId, counted, el, keyHints, viewHref } from "pages/dom.js";
import { differenceTable, expectedSide, failedSide, passingSide, revealChosen, sideBySide } from "pages/pair.js";
import { fillList, startRouter, visit } from "pages/router.js";
import { bindSelects, listKeys, loadTranscript, runBar, runBrief, runCount, runExits, runKeys } from "pages/runs.js";
import { droppedQuotes, fixLine, quotation, unverifiedTag } from "pages/steps.js";

/** @typedef {Partial<Record<"pattern" | "run" | "step" | "beside", string>>} View */

const { runs: allRuns, patterns, bases, hasOutcomes } = JSON.parse(byId("index").textContent);
const titles = new Map(patterns);
const runsById = new Map(allRuns.map((run) => [run.id, run]));

const ROWS_AT_A_TIME = 25;
const BESIDE = { passing: "Passing run", expected: "Expected actions" };

const lastShown = { run: null, beside: null };

const titleOf = (run) => (run.pattern ? `Step ${run.step}: ${titles.get(run.pattern)}` : "Unexplained");
const statusOf = (run) => el(run.pattern ? "p.status.errors" : "p.status", {}, el("b", {}, titleOf(run)));

async function load(view) {
  const runs = allRuns.filter(({ pattern = "unexplained" }) => !view.pattern || pattern === view.pattern);
  const run = runsById.get(view.run);
  const failed = run && (await loadTranscript(run.place));
  const passing = failed?.passingPlace !== undefined && (await loadTranscript(failed.passingPlace));
  return { runs, run, failed, passing };
}

function drawOverview(view, { runs }) {
  byId("pattern").value = view.pattern ?? "";
  byId("tally").replaceChildren(runCount(runs.length, allRuns.length));
  const rows = runs.map((run) => () => runRow(run, view));
  fillList(rows, { atATime: ROWS_AT_A_TIME, whenEmpty: "This page holds no such run." });
}

function runRow(run, view) {
  const link = el("a.run-link", { href: viewHref({ ...view, run: run.id }), title: run.id }, run.name);
  return el(
    "li.run-row",
    {},
    el("div", {}, el("p", {}, link), el("p.hint", {}, [run.task, run.model].filter(Boolean).join(" · "))),
    el("div", {}, statusOf(run), el("p.hint", {}, withCode(run.reason))),
  );
}

/** Next and previous go through `runs`. @param {View} view */
function drawRun(view, { run, runs, failed, passing }) {
  const { diagnosis, expected, messages } = failed;
  const hrefFor = (step) => viewHref({ ...view, step });
  const offered = [passing && "passing", expected && "expected"].filter(Boolean);
  // What a user does is in no transcript, so only the list can show it.
  const asked = view.beside ?? (diagnosis.kind === "missing_user_action" && "expected");
  const beside = offered.includes(asked) ? asked : offered[0];
  const hrefBeside = (other) => viewHref({ ...view, step: null, beside: other });
  const exits = runExits(
    view,
    runs.map(({ id }) => ({ run: id })),
  );
  const choice = (each) => el("a.button", { href: hrefBeside(each), "aria-current": each === beside && "true" }, BESIDE[each]);
  const choices = offered.length > 1 && el("div.choices", { role: "group", "aria-label": "Compare with" }, offered.map(choice));

  const pair = sideBySide(
    failedSide(hasOutcomes ? "Failed run" : "Run with an error", failed, hrefFor),
    beside === "passing" && { ...passingSide(passing, failed), choices },
    beside === "expected" && { ...expectedSide(failed, hrefFor), choices },
  );
  const steps = messages.flatMap(({ role }, position) => (role === "assistant" ? [{ position }] : []));
  const hints = [["j k", "next and previous step"], choices && ["s", "switch"], ["n p", "next and previous run"], ["Esc", "patterns"]];
  const other = offered.find((each) => each !== beside);
  return {
    parts: [runBar(run.name, exits, null, "Patterns"), brief(run, failed, { steps, hrefFor }), pair, keyHints(hints.filter(Boolean))],
    onArrival() {
      // On a phone the switch is far down the page, and the reader should stay with it.
      if (lastShown.run === run && lastShown.beside !== beside) choices.querySelector("[aria-current]").focus();
      Object.assign(lastShown, { run, beside });
      revealChosen(pair);
    },
    keys: { ...runKeys(steps, exits), s: () => other && visit(hrefBeside(other), { replace: true }) },
  };
}

function brief(run, { diagnosis, facts }, links) {
  const { reason, basis, blame, agent, step, evidence, unverified, judge, fix, passing_runs: passingRuns } = diagnosis;
  const details = [
    blame && blame !== "agent" && `Blame: ${blame}`,
    agent && `Agent: ${agent}`,
    hasOutcomes && `${counted(passingRuns, "passing run")} of the task`,
  ].filter(Boolean);
  if (!run.pattern) {
    const why = "No basis names a step at which this run went wrong, and Misstep does not guess.";
    return runBrief([statusOf(run), el("p", {}, reason || why)], details, facts);
  }
  const [name, trust] = bases[basis];
  const elsewhere = evidence.filter(({ message }) => message !== step).map((quote) => quotation(quote, step, links));
  const parts = [
    el("p.status.errors", {}, el("b", {}, el("a", { href: links.hrefFor(step) }, titleOf(run))), unverified > 0 && unverifiedTag()),
    // The table says the same as the reason, with the values whole.
    differenceTable(diagnosis) ?? el("p", {}, withCode(reason)),
    elsewhere.length > 0 && el("div.finding", {}, elsewhere),
    droppedQuotes(unverified),
    judge && fixLine(fix),
    el("p.trust", {}, el("b", {}, `Basis: ${name}. `), trust),
  ];
  return runBrief(parts, details, facts);
}

byId("pattern").append(...patterns.map(([id, title]) => el("option", { value: id }, title)));
bindSelects("pattern");
for (const reason of document.querySelectorAll(".example .reason")) reason.replaceChildren(el("span", {}, withCode(reason.textContent)));
for (const link of document.querySelectorAll("[data-filter]")) {
  link.addEventListener("click", () => byId("runs").scrollIntoView());
}
startRouter({ load, drawOverview, drawRun, overviewKeys: listKeys });
