// How far this person has got, and which run comes next.

import { byId, counted, el, formatNumber, viewHref } from "pages/dom.js";
import { get, send } from "./api.js";
import { allSent } from "./outbox.js";
import { inTab } from "./storage.js";

export const QUEUES = {
  random: ["Random", "The same order for everyone. Only these runs give a fair estimate of accuracy."],
  doubt: ["Least confident first", "Runs where the judge expects most of its own labels to be wrong."],
  disagreement: ["Where judges disagree", "Runs where the judges' labels differ most."],
};

const visited = [];

export const chosenQueue = ({ queues }) => (queues.includes(inTab.read("queue")) ? inTab.read("queue") : "random");

export const chooseQueue = (queue) => inTab.write("queue", queue);

/** Gives words for the person where there is nowhere to go. */
export async function openNext(session, after) {
  await allSent();
  const { id } = await send("POST", "/api/next", { queue: chosenQueue(session), after });
  if (id === null || id === after) return `No ${after === undefined ? "" : "other "}run is left in this queue.`;
  if (after !== undefined) visited.push(after);
  location.assign(viewHref({ run: id }));
}

export function openPrevious(id) {
  while (visited.at(-1) === id) visited.pop();
  if (visited.length === 0) return "No run came before this one.";
  location.assign(viewHref({ run: visited.pop() }));
}

export async function openNextDispute(after) {
  await allSent();
  const { runs } = await get("runs", { state: "disputed", limit: 200 });
  const next = runs[runs.findIndex(({ id }) => id === after) + 1] ?? runs[0];
  if (!next || next.id === after) return `No ${after === undefined ? "" : "other "}run of yours is in dispute.`;
  location.assign(viewHref({ settle: next.id }));
}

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
