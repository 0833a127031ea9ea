// What surrounds an open run: a bar that stays in view, and the keys that move through it.

import { currentView, viewHref } from "./address.js";
import { byId, el, formatNumber, markCurrent } from "./dom.js";
import { revealMessage } from "./transcript.js";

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
  const arrow = (href, words, sign) =>
    el("a.button", { href, title: words, "aria-label": words, "aria-disabled": !href && "true" }, sign);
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

/** Moves to a message, or to the top where there is none. */
export function goToPosition(position) {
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
export function keyHints(...own) {
  const hints = [["j k", "next and previous step"], ...own, ["n p", "next and previous run"], ["Esc", "all runs"]];
  const hint = ([keys, words]) => el("span", {}, keys.split(" ").map((key) => [el("kbd", {}, key), " "]), words);
  return el("p.keys", {}, hints.map(hint));
}

export const currentStep = () => Number(currentView().step ?? -1);

export const visit = (href) => href && location.assign(href);

// Stepping along leaves no trail, so that Back goes somewhere worth going.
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
