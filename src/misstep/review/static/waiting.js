// Between one view and the next the page takes no input, and shows that. So none lands on what nobody has seen.

import { byId } from "pages/dom.js";
import { allSent } from "./outbox.js";

/** Two presses closer than this are taken for one double press. */
export const DOUBLE_PRESS_MS = 400;

/** @type {AbortController | undefined} */
let wait;
let lastPressAt = -Infinity;
let drawnAt = 0;
let lastButton;

/**
 * Sends all unsent work, does `work(signal)`, and lets a burst of presses end, unless `atOnce` is set.
 * If a later wait takes over, or the person goes back, the signal is aborted and this never settles.
 */
export async function waitFor(work, { atOnce = false } = {}) {
  stopWaiting();
  wait = new AbortController();
  const { signal } = wait;
  byId("view").inert = true;
  const done = allSent().then(() => signal.aborted || work(signal));
  await Promise.allSettled([done]);
  while (!atOnce && performance.now() < lastPressAt + DOUBLE_PRESS_MS) await new Promise((resolve) => setTimeout(resolve, 20));
  if (signal.aborted) return new Promise(() => {});
  stopWaiting();
  return done;
}

export function stopWaiting() {
  wait?.abort();
  byId("view").inert = false;
}

/** Call it after drawing a new view, which can take so long that presses queue up behind it. */
export function drawn() {
  drawnAt = performance.now();
}

export const isTooEarly = (event) => byId("view").inert || event.timeStamp < drawnAt;

/** `redraw()` brings back the view that was being left, when the person gives up waiting. */
export function watchInput(redraw) {
  for (const type of ["keydown", "pointerdown", "click"]) addEventListener(type, () => (lastPressAt = performance.now()), true);
  addEventListener("click", dropStrayClick, true);
  byId("stay").addEventListener("click", () => {
    stopWaiting();
    redraw();
  });
}

function dropStrayClick(event) {
  const button = event.target.closest("button");
  // The first half of a double click may have closed a dialog, or moved the buttons. `.repeats` are safe to press again.
  const isStray = event.detail > 1 && button !== lastButton && !button?.matches(".repeats");
  lastButton = button;
  if (button?.closest("#view") && (isStray || isTooEarly(event))) event.stopPropagation();
}
