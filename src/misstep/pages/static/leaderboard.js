// The leaderboard's entry point: its switches, and what each view needs.

import { currentView, parseView, viewHref } from "./address.js";
import { byId, markCurrent } from "./dom.js";
import { judgeOf, loadDisputes, loadTranscript, passesFilters } from "./leaderboard-data.js";
import { drawDisputes, pairedLegend } from "./leaderboard-list.js";
import { drawDispute } from "./leaderboard-run.js";
import { startRouter } from "./router.js";
import { focusRow } from "./run-list.js";

const boards = [...document.querySelectorAll(".board")];
// Each link in the overview as written names only the parts of the view that it changes.
const changes = new Map(
  [...byId("overview").querySelectorAll("a[href]")].map((link) => [link, parseView(link.getAttribute("href"))]),
);

/** Where the effect of a view, or of a change to it, is seen. */
const sectionFor = ({ judge, call, truly }) => (call || truly ? byId("runs") : judge ? byId("diagnosis") : null);

async function load(view) {
  const judge = judgeOf(view);
  const disputes = await loadDisputes(judge);
  const run = disputes.find((dispute) => dispute.run.id === view.run);
  const listed = disputes.filter((dispute) => passesFilters(dispute, view));
  return { judge, disputes, listed, run, transcript: run && (await loadTranscript(run)) };
}

function drawOverview(view, loaded) {
  const { metric = boards[0].dataset.metric, subset = "" } = view;
  const chosen = boards.find(({ dataset }) => dataset.metric === metric && dataset.subset === subset) ?? boards[0];
  for (const board of boards) board.hidden = board !== chosen;
  for (const panels of document.querySelectorAll("[data-judge]")) panels.hidden = panels.dataset.judge !== loaded.judge;
  byId("judge").value = loaded.judge;
  byId("within").value = view.within ?? "";
  for (const [link, change] of changes) link.setAttribute("href", viewHref({ ...view, ...change }));
  markCurrent(changes.keys(), (link) => Object.entries(changes.get(link)).every(([name, value]) => (view[name] ?? "") === value));
  drawDisputes(view, loaded);
}

for (const name of ["judge", "within"]) {
  byId(name).addEventListener("change", ({ target }) => {
    location.hash = viewHref({ ...currentView(), [name]: target.value });
  });
}
for (const [link, change] of changes) {
  link.addEventListener("click", () => sectionFor(change)?.scrollIntoView({ behavior: "smooth" }));
}
byId("legend").append(pairedLegend());

const overviewKeys = { j: () => focusRow(1), k: () => focusRow(-1) };
await startRouter({ load, drawOverview, drawRun: drawDispute, overviewKeys });
sectionFor(currentView())?.scrollIntoView();
