// Shows the overview or one run, as the address asks, and keeps the reader's place in each.

import { byId, currentView, el, listenForKeys, markCurrent, parseView, viewHref } from "pages/dom.js";
import { revealMessage } from "pages/transcript.js";

/**
 * @typedef {object} Site
 * @property {(view: object) => Promise<{run?: object}>} load All that the view needs.
 * @property {(view: object, loaded: object) => void} drawOverview
 * @property {(view: object, loaded: object) => {parts: Node[], keys: object, onArrival?: () => void}} drawRun
 * @property {object} overviewKeys
 */

const RUNS_KEPT = 20;

/** @type {Site} */
let site;
// What is on show. The address runs ahead of it while a view loads.
const shown = { entry: null, overview: null, run: null, step: undefined };
// By entry of the browser's history, and for the list as it was last left.
const places = new Map();
// By address, so that going back to a run finds its folds as they were.
const drawnRuns = new Map();
const rowQueue = { undrawn: [], atATime: 0 };

/** @param {Site} ownSite */
export function startRouter(ownSite) {
  site = ownSite;
  history.scrollRestoration = "manual";
  listenForKeys(() => (byId("run").hidden ? site.overviewKeys : shown.run.keys));
  addEventListener("popstate", showView);
  byId("more").addEventListener("click", () => drawMoreRows()[0].querySelector("a").focus());
  // The browser would jump to the top for "#", and do nothing for the address that it is at.
  document.addEventListener("click", (event) => {
    const href = event.target.closest("a[href^='#']")?.getAttribute("href");
    if (!href || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    visit(href);
  });
  new ResizeObserver(measureBar).observe(byId("run"));
  return showView();
}

const newEntry = () => ({ entry: Math.random() });

export function visit(href, { replace = false } = {}) {
  if (!href) return;
  const { href: url } = new URL(href, location.href);
  history[replace || url === location.href ? "replaceState" : "pushState"](newEntry(), "", url);
  return showView();
}

/** Changes these parts of the view, and keeps the rest. */
export const changeView = (change, options) => visit(viewHref({ ...currentView(), ...change }), options);

/** Links written with only the parts of the view that they change. Returns what aims them from a view. */
export function changingLinks(links) {
  const changes = new Map([...links].map((link) => [link, parseView(link.getAttribute("href"))]));
  return (view) => {
    for (const [link, change] of changes) link.setAttribute("href", viewHref({ ...view, ...change }));
    markCurrent(changes.keys(), (link) => Object.entries(changes.get(link)).every(([name, value]) => (view[name] ?? "") === value));
  };
}

async function showView() {
  if (!history.state) history.replaceState(newEntry(), "");
  const { entry } = history.state;
  const view = currentView();
  const loaded = await site.load(view);
  if (entry !== history.state?.entry) return;
  if (shown.entry) places.set(shown.entry, placeNow());
  shown.entry = entry;
  if (view.run === undefined) showOverview(view, loaded);
  else showRun(view, loaded);
  if (places.has(entry)) returnTo(places.get(entry));
}

const placeNow = () => ({ scroll: scrollY, focus: document.activeElement, rows: byId("list").children.length });

function returnTo({ scroll, focus, rows }) {
  while (byId("list").children.length < rows && rowQueue.undrawn.length) drawMoreRows();
  // In a run, the focus stays with the step that the address names.
  if (byId("run").hidden) focus.focus({ preventScroll: true });
  scrollTo(0, scroll);
}

function showOverview(view, loaded) {
  const returning = byId("overview").hidden;
  byId("overview").hidden = false;
  byId("run").hidden = true;
  measureBar();
  if (shown.overview !== viewHref(view)) site.drawOverview(view, loaded);
  shown.overview = viewHref(view);
  if (!returning) return;
  // A reader who came straight to a run has no place to go back to but the list.
  if (places.has("list")) returnTo(places.get("list"));
  else byId("runs").scrollIntoView();
}

function showRun(view, loaded) {
  if (!byId("overview").hidden && shown.overview) places.set("list", placeNow());
  byId("overview").hidden = true;
  byId("run").hidden = false;
  const address = viewHref({ ...view, step: null });
  const run = drawnRuns.get(address) ?? (loaded.run ? site.drawRun(view, loaded) : noSuchRun(view));
  drawnRuns.delete(address);
  drawnRuns.set(address, run);
  if (drawnRuns.size > RUNS_KEPT) drawnRuns.delete(drawnRuns.keys().next().value);
  if (run !== shown.run) byId("run").replaceChildren(...run.parts);
  Object.assign(shown, { run, step: view.step });
  if (loaded.run) goToPosition(Number(view.step));
  run.onArrival?.();
}

function noSuchRun(view) {
  const back = el("a", { href: "#" }, "See all runs");
  return { parts: [el("p.empty", {}, `This page holds no run called “${view.run}”. `, back)], keys: {} };
}

const barHeight = () => byId("run").querySelector(".run-bar")?.offsetHeight ?? 0;

function measureBar() {
  document.documentElement.style.setProperty("scroll-padding-top", `${barHeight() + 8}px`);
  document.documentElement.style.setProperty("--bar-height", `${barHeight()}px`);
}

/** Moves to a message, or to the top where there is none. */
function goToPosition(position) {
  const page = byId("run");
  markCurrent(page.querySelectorAll("[data-step]"), (cell) => Number(cell.dataset.step) === position);
  page.querySelector("[data-step][aria-current]")?.scrollIntoView({ block: "nearest" });
  measureBar();
  if (Number.isNaN(position)) {
    page.querySelector("h1").focus();
    scrollTo(0, 0);
  }
  revealMessage(page.querySelector(".transcript"), position);
}

/** -1 for an element that has scrolled under the bar, 0 for one on screen, and 1 for one below. */
export function sideOfScreen(element) {
  const { top, bottom } = element.getBoundingClientRect();
  return bottom <= barHeight() ? -1 : top >= innerHeight ? 1 : 0;
}

/** The address's step, or where the reader has since scrolled to. That lies just before a message, or within it. */
export function readingPosition() {
  const { step } = currentView();
  const chosen = byId("run").querySelector("[data-position][aria-current]");
  if (step !== shown.step || (chosen && sideOfScreen(chosen) === 0)) return Number(step ?? -1);
  const first = [...byId("run").querySelectorAll("[data-position]")].find((message) => sideOfScreen(message) >= 0);
  if (!first) return -1;
  return Number(first.dataset.position) - (first.getBoundingClientRect().top >= barHeight() ? 0.5 : -0.5);
}

/** `rows` are functions that each draw one, as a long list is drawn only in part. */
export function fillList(rows, { atATime, whenEmpty }) {
  Object.assign(rowQueue, { undrawn: rows, atATime });
  byId("list").replaceChildren(rows.length ? "" : el("li.empty", {}, whenEmpty));
  drawMoreRows();
}

export function drawMoreRows() {
  const rows = rowQueue.undrawn.splice(0, rowQueue.atATime).map((draw) => draw());
  byId("list").append(...rows);
  byId("more").hidden = rowQueue.undrawn.length === 0;
  return rows;
}
