// The list of runs, and the controls that narrow it.

import { currentView, parseView, viewHref } from "./address.js";
import { withCode } from "./content.js";
import { byId, counted, el, formatNumber, markCurrent } from "./dom.js";
import { irreversibleTag } from "./finding.js";
import { allRuns, markNames, originKinds, outcomeNames } from "./report-data.js";
import { fillList, filterTag, focusRow } from "./run-list.js";
import { stepStrip, stripLegend } from "./strip.js";

const ROWS_AT_A_TIME = 50;
const STATES = { clean: "No error found", unscored: "Unscored", partial: "Partly labelled" };

export const listKeys = {
  "/": () => byId("search").focus(),
  j: () => focusRow(1),
  k: () => focusRow(-1),
};

/** `onTyping` redraws the list: typing replaces the address, which fires no event. */
export function setUpList(onTyping) {
  byId("legend").append(stripLegend(markNames));
  byId("search").addEventListener("input", ({ target }) => {
    history.replaceState(null, "", viewHref({ ...currentView(), q: target.value }));
    onTyping();
  });
  byId("search").addEventListener("keydown", ({ key }) => key === "Enter" && focusRow(1));
  for (const name of ["show", "sort"]) {
    byId(name).addEventListener("change", ({ target }) => {
      location.hash = viewHref({ ...currentView(), [name]: target.value });
    });
  }
  for (const link of document.querySelectorAll("[data-filter]")) {
    link.addEventListener("click", () => byId("runs").scrollIntoView({ behavior: "smooth" }));
  }
}

export function drawList(view, { runs, hits }) {
  for (const [id, value] of [["search", view.q], ["show", view.show], ["sort", view.sort]]) {
    byId(id).value = value ?? "";
  }
  markCurrent(document.querySelectorAll("[data-filter]"), (link) =>
    Object.entries(parseView(link.hash)).every(([name, value]) => view[name] === value),
  );
  const share = runs.length < allRuns.length ? `${formatNumber(runs.length)} of ` : "";
  byId("tally").replaceChildren(share + counted(allRuns.length, "run"), ...filterTags(view));
  const rows = runs.map((run) => () => runRow(run, view, hits?.get(run)));
  fillList(rows, { atATime: ROWS_AT_A_TIME, whenEmpty: "No run matches." });
}

/** The state of a run, or the kind of its first error. */
export function runStatus(run) {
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
export function runOutcomes({ logOutcome, judgeOutcome }) {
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
    el("div.outcomes", {}, runOutcomes(run).map((outcome) => el("p", {}, outcome))),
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
