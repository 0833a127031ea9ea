// The parts of a page of runs: its list, the frame round an open run, their keys and their data.

import { withCode } from "pages/content.js";
import { byId, counted, el, formatNumber, keyHints, viewHref } from "pages/dom.js";
import { changeView, drawMoreRows, readingPosition, sideOfScreen, visit } from "pages/router.js";

const unpacked = new Map();

function focusRow(offset) {
  const links = () => [...byId("list").querySelectorAll(".run-link")];
  const focused = links().indexOf(document.activeElement);
  const isInSight = focused >= 0 && sideOfScreen(document.activeElement) === 0;
  const firstInSight = () => links().findIndex((link) => link.getBoundingClientRect().top >= 0);
  const next = Math.max(isInSight ? focused + offset : firstInSight(), 0);
  if (next === links().length) drawMoreRows();
  links()[next]?.focus();
}

export const listKeys = { j: () => focusRow(1), k: () => focusRow(-1) };

/** "3 of 12 runs", or "12 runs" where all are listed. */
export const runCount = (listed, all) => `${listed < all ? `${formatNumber(listed)} of ` : ""}${counted(all, "run")}`;

/** Each of these selects sets the part of the view that its id names. */
export function bindSelects(...ids) {
  for (const id of ids) byId(id).addEventListener("change", ({ target }) => changeView({ [id]: target.value }));
}

/** Names a filter, and links to the view without it. */
export const filterTag = (words, viewWithout) => el("a.tag", { href: viewHref(viewWithout), title: "Remove this filter" }, `${words} ×`);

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

export function runBar(id, exits, strip, back = "Runs") {
  const arrow = (href, words, sign) => el("a.button", { href, title: words, "aria-label": words, "aria-disabled": !href && "true" }, sign);
  const nav = el(
    "nav",
    {},
    el("a.button", { href: exits.list }, `← ${back}`),
    el("h1", { tabindex: -1, title: id }, id),
    el("span.hint.place", {}, exits.placeInList),
    arrow(exits.previous, "Previous run", "‹"),
    arrow(exits.next, "Next run", "›"),
  );
  return el("div.run-bar", {}, nav, strip);
}

/** The card above a transcript. `details` and `facts` share its last line. */
export function runBrief(parts, details, facts) {
  const named = Object.entries(facts).map(([name, value]) => [name, ": ", value]);
  const line = [...details, ...named].map((detail) => el("span", {}, detail));
  return el("section.card.run-brief", { "aria-label": "In brief" }, parts, el("p.hint.facts", {}, line));
}

export const runLink = (view, id) => el("a", { href: viewHref({ ...view, run: id, step: null }) }, id);

export const outcomeReason = (reason) => reason && el("p", {}, el("b", {}, "The judge on the outcome: "), withCode(reason));

/** `own` holds a page's own keys and what they do, such as `["e", "next error"]`. */
export const runHints = (...own) =>
  keyHints([["j k", "next and previous step"], ...own, ["n p", "next and previous run"], ["Esc", "all runs"]]);

// Moving between steps adds no history, so that Back leaves the run.
const moveTo = (step) => step && changeView({ step: step.position }, { replace: true });

function stepAfter(steps) {
  const here = readingPosition();
  return steps.find(({ position }) => position > here);
}

function stepBefore(steps) {
  const here = readingPosition();
  return steps.findLast(({ position }) => position < here);
}

/** Moves to the next of these steps, and from the last to the first. */
export const cycleThrough = (steps) => moveTo(stepAfter(steps) ?? steps[0]);

export const runKeys = (steps, exits) => ({
  j: () => moveTo(stepAfter(steps)),
  k: () => moveTo(stepBefore(steps)),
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
