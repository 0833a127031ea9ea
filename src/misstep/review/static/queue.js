// How far this person has got, and which run comes next.

import { byId, counted, el, formatNumber, viewHref } from "pages/dom.js";
import { get, send } from "./api.js";
import { inTab } from "./storage.js";
import { waitFor } from "./waiting.js";

export const QUEUES = {
  random: ["Random", "The same order for everyone. Only these runs give a fair estimate of accuracy."],
  doubt: ["Least confident first", "Runs where the judge expects most of its own labels to be wrong."],
  disagreement: ["Where judges disagree", "Runs where the judges' labels differ most."],
};

const visited = [];

export const chosenQueue = ({ queues }) => (queues.includes(inTab.read("queue")) ? inTab.read("queue") : "random");

export const chooseQueue = (queue) => inTab.write("queue", queue);

/** A new `location` would be followed only a moment later, and a key could get in between. */
function open(view, signal) {
  signal?.throwIfAborted();
  history.pushState(null, "", viewHref(view));
  dispatchEvent(new Event("hashchange"));
}

/** Gives words for the person where there is nowhere to go. `mayLeave()` is asked once all work is saved. */
export const openNext = (session, after, mayLeave = () => true) =>
  waitFor(async (signal) => {
    if (!mayLeave()) return "";
    const { id } = await send("POST", "/api/next", { queue: chosenQueue(session), after });
    if (id === null || id === after) return `No ${after === undefined ? "" : "other "}run is left in this queue.`;
    if (after !== undefined) visited.push(after);
    open({ run: id }, signal);
  });

export function openPrevious(id) {
  while (visited.at(-1) === id) visited.pop();
  if (visited.length === 0) return "No run came before this one.";
  open({ run: visited.at(-1) });
}

export const openNextDispute = (after) =>
  waitFor(async (signal) => {
    const { runs } = await get("runs", { state: "disputed", limit: 200 });
    const next = runs[runs.findIndex(({ id }) => id === after) + 1] ?? runs[0];
    if (!next || next.id === after) return `No ${after === undefined ? "" : "other "}run of yours is in dispute.`;
    open({ settle: next.id }, signal);
  });

export const percent = (share) => (typeof share === "number" ? `${Math.round(100 * share)}%` : "–");

/** Resolves to the figures, or to null with the old ones left standing. */
export async function refreshProgress() {
  const progress = await get("progress").catch(() => null);
  if (!progress) return null;
  const { finished, total, disputes, judge } = progress;
  const parts = [
    el("span", {}, el("b", {}, formatNumber(finished)), ` of ${formatNumber(total)}`, el("span.wide-only", {}, " finished")),
    judge?.steps > 0 &&
      el(
        "span.wide-only",
        { title: `${judge.name}, on ${counted(judge.steps, "step")} of yours` },
        "Judge agrees on ",
        el("b", {}, percent(judge.step_agreement)),
      ),
    disputes > 0 && el("a.wide-only", { href: viewHref({ state: "disputed" }) }, `${formatNumber(disputes)} in dispute`),
  ];
  byId("progress").replaceChildren(...parts.filter(Boolean));
  return progress;
}
