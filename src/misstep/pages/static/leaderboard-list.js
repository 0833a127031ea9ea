// The list of one judge's disagreements with the labels.

import { viewHref } from "./address.js";
import { withCode } from "./content.js";
import { byId, counted, el, formatNumber } from "./dom.js";
import { isInCell, stepInQuestion } from "./leaderboard-data.js";
import { fillList, filterTag } from "./run-list.js";
import { MARKS, markIcon } from "./strip.js";

const SIGNS = new Map([["1", "+1"], ["0", "0"], ["-1", "−1"], ["none", "nothing"]]);
const CALLS = new Map([
  ["exact", "First error right"],
  ["rightly_none", "Rightly no error"],
  ["early", "First error called early"],
  ["late", "First error called late"],
  ["missed", "First error missed"],
  ["invented", "Error invented"],
  ["unscored", "Unscored"],
]);

export const callTitle = (call) => CALLS.get(call) ?? call;

const cellTitle = ({ truly, called }) =>
  `truly ${SIGNS.get(truly)}, ${called === "none" ? "given no label" : `called ${SIGNS.get(called)}`}`;

export function drawDisputes(view, { judge, disputes, listed }) {
  const share = listed.length < disputes.length ? `${formatNumber(listed.length)} of ` : "";
  const inCell = listed.flatMap(({ steps }) => steps.filter((step) => isInCell(step, view)));
  const tags = [
    view.truly && filterTag(`${counted(inCell.length, "step")} ${cellTitle(view)}`, { ...view, truly: null, called: null }),
    view.call && filterTag(callTitle(view.call), { ...view, call: null }),
  ];
  const tally = el("span", {}, `${share}${counted(disputes.length, "run")} for `, el("b", {}, judge));
  byId("tally").replaceChildren(tally, ...tags.filter(Boolean));
  const whenEmpty = disputes.length ? "No run matches." : "This judge agrees with every label.";
  fillList(listed.map((dispute) => () => disputeRow(dispute, view)), { atATime: 12, whenEmpty });
}

/** The true labels above the judge's, step by step, so that the two stay in line when they wrap. */
export function pairedStrip(steps, { hrefFor, large = false }) {
  const pairs = steps.map(({ position, trueMark, mark, disputed }) => {
    const title = `Step ${position}\nTruly: ${MARKS[trueMark]}\nJudge: ${MARKS[mark]}`;
    const link = { href: hrefFor(position), title, tabindex: -1, "data-step": position };
    return el(`a.pair${disputed ? ".disputed" : ""}`, link, markIcon(trueMark), markIcon(mark));
  });
  const strip = el(`div.strip${large ? ".large" : ""}`, { role: "group", "aria-label": "Steps" }, pairs);
  const sides = el("div.sides", { "aria-hidden": "true" }, el("span", {}, "True"), el("span", {}, "Judge"));
  return el("div.paired", {}, sides, strip);
}

export function pairedLegend() {
  const marks = Object.entries(MARKS).map(([mark, name]) => el("li", {}, markIcon(mark), name));
  return el("ul.legend", {}, marks, el("li", {}, el("span.pair.disputed"), "In dispute"));
}

/** A reward model's score. It has three digits, as one near the threshold would round across it. */
export function stepScore({ probabilities } = {}) {
  const isTwoWay = probabilities && Object.keys(probabilities).sort().join() === "-1,1";
  return isTwoWay ? `Step score ${probabilities[1].toFixed(3)}` : null;
}

function disputeRow(dispute, view) {
  const { run, dissent, steps } = dispute;
  const hrefFor = (step) => viewHref({ ...view, run: run.id, step });
  const step = stepInQuestion(dispute, view);
  const finding = dissent.findings?.[step?.position];
  const link = el("a.run-link", { href: hrefFor(step?.position), title: run.id }, run.id);
  const disputed = steps.filter((each) => each.disputed).length;
  return el(
    "li.run-row.dispute",
    {},
    el("div", {}, el("p", {}, link), el("p.hint", {}, run.hasText ? run.task : `${run.subset}, labels only`)),
    pairedStrip(steps, { hrefFor }),
    el(
      "div",
      {},
      el("p", {}, el("b", {}, step ? `Step ${step.position}: ${cellTitle(step)}` : callTitle(dissent.call))),
      el("p.hint", {}, withCode(dissent.error ?? finding?.reason ?? stepScore(finding) ?? "")),
    ),
    el("div.outcomes", {}, el("p", {}, callTitle(dissent.call)), el("p", {}, `${counted(disputed, "step")} in dispute`)),
  );
}
