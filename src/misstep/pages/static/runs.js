// A page of runs: an overview with a list, or one open run, as the address asks.

import { withCode } from "pages/content.js";
import { byId, counted, currentView, el, formatNumber, keyHints, listenForKeys, markCurrent, viewHref } from "pages/dom.js";
import { revealMessage } from "pages/transcript.js";
import "pages/theme.js";

/**
 * @typedef {object} Site
 * @property {(view: object) => Promise<{run?: object}>} load All that the view needs.
 * @property {(view: object, loaded: object) => void} drawOverview
 * @property {(view: object, loaded: object) => object} drawRun Returns the run's keys.
 * @property {object} overviewKeys
 */

// Each half keeps what it last drew, so that going back finds its folds and scroll position unchanged.
const overviewPage = { address: null, scroll: null, focus: null };
const runPage = { address: null, keys: {} };
const rowQueue = { undrawn: [], atATime: 0 };
const unpacked = new Map();

/** @param {Site} site */
export function startRouter(site) {
  const show = () => showView(site);
  history.scrollRestoration = "manual";
  listenForKeys(() => (byId("run").hidden ? site.overviewKeys : runPage.keys));
  addEventListener("hashchange", show);
  byId("more").addEventListener("click", () => drawMoreRows()[0].querySelector("a").focus());
  // A link to where the address already points fires no event, yet the reader may have scrolled away.
  byId("run").addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && show());
  return show();
}

/** @param {Site} site */
export async function showView(site) {
  const { hash } = location;
  const view = currentView();
  const loaded = await site.load(view);
  if (hash !== location.hash) return;
  if (view.run === undefined) showOverview(site, view, loaded);
  else showRun(site, view, loaded);
}

function showOverview(site, view, loaded) {
  const returning = byId("overview").hidden;
  byId("overview").hidden = false;
  byId("run").hidden = true;
  if (overviewPage.address !== viewHref(view)) site.drawOverview(view, loaded);
  overviewPage.address = viewHref(view);
  if (returning) {
    overviewPage.focus?.focus({ preventScroll: true });
    // A reader who came straight to a run has no place to go back to but the list.
    if (overviewPage.scroll === null) byId("runs").scrollIntoView();
    else scrollTo(0, overviewPage.scroll);
  }
}

function showRun(site, view, loaded) {
  const leaving = !byId("overview").hidden && overviewPage.address !== null;
  if (leaving) Object.assign(overviewPage, { scroll: scrollY, focus: document.activeElement });
  byId("overview").hidden = true;
  byId("run").hidden = false;
  if (!loaded.run) {
    Object.assign(runPage, { address: null, keys: {} });
    const back = el("a", { href: "#" }, "See all runs");
    byId("run").replaceChildren(el("p.empty", {}, `This page holds no run called “${view.run}”. `, back));
    return;
  }
  const address = viewHref({ ...view, step: null });
  if (runPage.address !== address) runPage.keys = site.drawRun(view, loaded);
  runPage.address = address;
  goToPosition(Number(view.step));
}

/** `rows` are functions that each draw one, as a long list is drawn only in part. */
export function fillList(rows, { atATime, whenEmpty }) {
  Object.assign(rowQueue, { undrawn: rows, atATime });
  byId("list").replaceChildren(rows.length ? "" : el("li.empty", {}, whenEmpty));
  drawMoreRows();
}

export function focusRow(offset) {
  const links = () => [...byId("list").querySelectorAll(".run-link")];
  const next = Math.max(links().indexOf(document.activeElement) + offset, 0);
  if (next === links().length) drawMoreRows();
  links()[next]?.focus();
}

export const listKeys = { j: () => focusRow(1), k: () => focusRow(-1) };

/** "3 of 12 runs", or "12 runs" where all are listed. */
export const runCount = (listed, all) => `${listed < all ? `${formatNumber(listed)} of ` : ""}${counted(all, "run")}`;

/** Each of these selects sets the part of the view that its id names. */
export function bindSelects(...ids) {
  for (const id of ids) {
    byId(id).addEventListener("change", ({ target }) => {
      location.hash = viewHref({ ...currentView(), [id]: target.value });
    });
  }
}

/** Names a filter, and links to the view without it. */
export const filterTag = (words, viewWithout) => el("a.tag", { href: viewHref(viewWithout), title: "Remove this filter" }, `${words} ×`);

function drawMoreRows() {
  const rows = rowQueue.undrawn.splice(0, rowQueue.atATime).map((draw) => draw());
  byId("list").append(...rows);
  byId("more").hidden = rowQueue.undrawn.length === 0;
  return rows;
}

/**
 * The ways out of the open run.
 * @param {{run: string, step?: number}[]} listed Where each run opens, for next and previous.
 */
export function runExits(view, listed) {
  const place = listed.findIndex(({ run }) => run === view.run);
  const hrefOfRun = (other) => other && viewHref({ ...view, run: other.run, step: other.step });
  return {
    list: viewHref({ ...view, run: null, step: null }),
    previous: hrefOfRun(listed[place - 1]),
    next: hrefOfRun(listed[place + 1]),
    placeInList: place >= 0 && `${formatNumber(place + 1)} of ${formatNumber(listed.length)}`,
  };
}

export function runBar(id, exits, strip) {
  const arrow = (href, words, sign) => el("a.button", { href, title: words, "aria-label": words, "aria-disabled": !href && "true" }, sign);
  const nav = el(
    "nav",
    {},
    el("a.button", { href: exits.list }, "← Runs"),
    el("h1", { tabindex: -1, title: id }, id),
    el("span.hint.place", {}, exits.placeInList),
    arrow(exits.previous, "Previous run", "‹"),
    arrow(exits.next, "Next run", "›"),
  );
  return el("div.run-bar", {}, nav, strip);
}

/** The card above a transcript. `details` and `facts` share its last line. */
export function runBrief(parts, details, facts) {
  const line = [...details, ...Object.entries(facts).map((fact) => fact.join(": "))].map((detail) => el("span", {}, detail));
  return el("section.card.run-brief", { "aria-label": "In brief" }, parts, el("p.hint.facts", {}, line));
}

export const outcomeReason = (reason) => reason && el("p", {}, el("b", {}, "The judge on the outcome: "), withCode(reason));

/** Moves to a message, or to the top where there is none. */
function goToPosition(position) {
  const page = byId("run");
  markCurrent(page.querySelectorAll("[data-step]"), (cell) => Number(cell.dataset.step) === position);
  page.querySelector("[data-step][aria-current]")?.scrollIntoView({ block: "nearest" });
  page.style.setProperty("--covered", `${page.querySelector(".run-bar").offsetHeight + 32}px`);
  if (Number.isNaN(position)) {
    page.querySelector("h1").focus();
    scrollTo(0, 0);
  }
  revealMessage(page.querySelector(".transcript"), position);
}

/** `own` holds a page's own keys and what they do, such as `["e", "next error"]`. */
export const runHints = (...own) =>
  keyHints([["j k", "next and previous step"], ...own, ["n p", "next and previous run"], ["Esc", "all runs"]]);

export const currentStep = () => Number(currentView().step ?? -1);

export const visit = (href) => href && location.assign(href);

// Moving between steps adds no history, so that Back leaves the run.
const moveTo = (step) => step && location.replace(viewHref({ ...currentView(), step: step.position }));
const stepAfter = (steps) => steps.find(({ position }) => position > currentStep());

/** Moves to the next of these steps, and from the last to the first. */
export const cycleThrough = (steps) => moveTo(stepAfter(steps) ?? steps[0]);

export const runKeys = (steps, exits) => ({
  j: () => moveTo(stepAfter(steps)),
  k: () => moveTo(steps.findLast(({ position }) => position < currentStep())),
  n: () => visit(exits.next),
  p: () => visit(exits.previous),
  Escape: () => visit(exits.list),
});

/** What `packing.py` put into a script element. It is unpacked once, when it is first asked for. */
export function unpack(id) {
  if (!unpacked.has(id)) unpacked.set(id, gunzipJson(byId(id).textContent));
  return unpacked.get(id);
}

/** A run's transcript, with its texts looked up. It has no `messages` where the page does not hold them. */
export async function loadTranscript(place) {
  const { texts, transcripts } = await unpack("transcripts");
  const { conversation, ...about } = transcripts[place];
  if (!conversation) return about;
  const messages = conversation.messages.map(({ text, reasoning, calls = [], ...rest }) => ({
    ...rest,
    text: texts[text],
    reasoning: texts[reasoning],
    calls: calls.map((call) => ({ ...call, arguments: texts[call.arguments] })),
  }));
  return { ...about, messages, tools: texts[conversation.tools] };
}

function gunzipJson(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}
