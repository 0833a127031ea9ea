// A failed run beside a passing run or its expected actions, lined up at the step where they part.

import { aside, formatJson, passagePattern, textBlock, withHits } from "pages/content.js";
import { counted, el } from "pages/dom.js";
import { quotedFrom } from "pages/steps.js";
import { callPane, transcriptView } from "pages/transcript.js";

/**
 * One column. Its parts are list items, and each part shares a row with the other column's.
 * @typedef {{kind: string, title: string, about: string, noun: string, earlier: Node[], leadUp: Node[], parting: Node[], later: Node[], choices?: Node}} Side
 */

const narrow = matchMedia("(max-width: 760px)");
const LONGEST_ON_A_LINE = 400;
const NAMES = { origin: "The decisive step", good: "What it did instead" };

/** @param {...(Side | false)} offered */
export function sideBySide(...offered) {
  const sides = offered.filter(Boolean);
  const pair = el(sides.length > 1 ? "div.pair.two" : "div.pair", {}, sides.map(column));
  const folds = pair.querySelectorAll(".earlier");
  for (const fold of folds) {
    fold.addEventListener("toggle", () => {
      if (!narrow.matches) for (const other of folds) other.open = fold.open;
    });
  }
  return pair;
}

/** On a phone the columns are stacked, so all that would come between their steps is folded. */
function column({ kind, title, about, noun, earlier, leadUp, parting, later, choices }, place) {
  if (narrow.matches && place > 0) [earlier, leadUp] = [[...earlier, ...leadUp], []];
  if (narrow.matches) parting.forEach(foldLongResults);
  const list = (items) => items.length > 0 && el("ol", {}, items);
  const fold = (name, words, items, open) =>
    items.length > 0 && el(`details.${name}`, { open: open && "" }, el("summary", {}, words), list(items));
  const rest = parting.length ? counted(later.length, `later ${noun}`) : counted(later.length, noun);
  return el(
    `section.transcript.side.${kind}`,
    { "aria-label": title },
    el("header", {}, el("div", {}, el("h2", {}, title), el("p.hint", { title: about }, about)), choices),
    el("div", {}, fold("earlier", counted(earlier.length, `earlier ${noun}`), earlier, false)),
    el("div.lead-up", {}, list(leadUp)),
    el("div.parting", {}, list(parting)),
    el("div", {}, fold("later", rest, later, !narrow.matches)),
  );
}

function foldLongResults(turn) {
  for (const result of turn.querySelectorAll(".exchange > [data-position]:has(.unfold)")) {
    const [title, ...body] = result.children;
    result.replaceChildren(aside(title.textContent, () => el("div", {}, body)));
  }
}

/** Opens the fold round the message that the address names. */
export function revealChosen(pair) {
  const chosen = pair.querySelector("[data-position][aria-current]");
  const fold = chosen?.closest("details");
  if (!fold || fold.open) return;
  fold.open = true;
  chosen.focus({ preventScroll: true });
  chosen.scrollIntoView({ block: "start" });
}

/** @returns {Side} */
export function failedSide(title, run, hrefFor) {
  const { step, differences, evidence } = run.diagnosis;
  const differing = (position) => (position === step ? differences.flatMap((each) => passages(each, "given")) : []);
  // A quote that is cut short only says which message is meant.
  const quoted = (position) => quotedFrom([{ evidence }], position).filter((text) => position !== step || !text.endsWith("…"));
  const highlightFor = (position) => passagePattern(differences.length ? differing(position) : quoted(position));
  return { kind: "failed", title, about: run.facts.Model, ...turnsAround(run, step, "origin", { hrefFor, highlightFor }) };
}

/** @returns {Side} */
export function passingSide(run, { diagnosis, passingStep }) {
  // Only these bases compare one run's actions with another's, and so know where two runs part.
  const step = ["expected", "contrast"].includes(diagnosis.basis) ? passingStep : null;
  const highlightFor = (position) => (position === step ? wantedPattern(diagnosis) : null);
  const about = [run.facts.Model, run.name].filter(Boolean).join(" · ");
  return { kind: "passing", title: "Closest passing run", about, ...turnsAround(run, step, "good", { hrefFor: () => null, highlightFor }) };
}

function turnsAround({ messages, tools }, step, mark, options) {
  const markFor = (position) => (position === step ? mark : "plain");
  const later = [...transcriptView(messages, { ...options, tools, names: NAMES, markFor, notesFor: () => null }).children];
  const at = later.findIndex((turn) => turn.querySelector(`[data-position="${step}"]`));
  const earlier = later.splice(0, at + 1);
  const parting = earlier.splice(-1);
  const leadUp = earlier.at(-1)?.matches(".user") ? earlier.splice(-1) : [];
  return { noun: "turn", earlier, leadUp, parting, later };
}

/** @returns {Side} */
export function expectedSide({ diagnosis, expected }, hrefFor) {
  const { step, tool, kind } = diagnosis;
  const isAtIssue = (action) =>
    action.name === tool && (kind.startsWith("missing") ? action.state === "missing" : action.state !== "met" && action.step === step);
  const atIssue = expected.find(isAtIssue);
  const earlier = expected.filter((action) => step !== null && action.state === "met" && action.step < step);
  const later = expected.filter((action) => action !== atIssue && !earlier.includes(action));
  const item = (action) => expectedItem(action, action === atIssue ? wantedPattern(diagnosis) : null, hrefFor);
  const none = expected.length ? kind === "extra_action" && `this call to ${tool}` : "any change";
  const met = expected.filter(({ state }) => state === "met").length;
  return {
    kind: "expected",
    title: "Expected actions",
    about: expected.length ? `${met} of ${expected.length} met. Look-ups are left out` : "Look-ups are left out",
    noun: "action",
    earlier: earlier.map(item),
    leadUp: [],
    parting: atIssue ? [item(atIssue)] : none ? [el("li.nothing", {}, `The task does not expect ${none}.`)] : [],
    later: later.map(item),
  };
}

const STATES = { met: "Met", differs: "Made with other arguments", missing: "Never made" };

function expectedItem(action, highlight, hrefFor) {
  const { state, step, byUser } = action;
  const where = step !== null && [" at ", el("a", { href: hrefFor(step) }, `step ${step}`)];
  const call = el("div.exchange", {}, callPane(action, { highlight, fold: !highlight }, byUser ? "The user calls " : undefined));
  return el(`li.turn.assistant.${state}`, {}, el("div.speaker", {}, el("span", {}, STATES[state], where)), el("div.turn-body", {}, call));
}

const wantedPattern = ({ differences }) => passagePattern(differences.flatMap((each) => passages(each, "wanted")));

const linesOf = (json) => (formatJson(json ?? "") ?? "").split("\n").map((line) => line.trim().replace(/,$/, ""));

/** What to mark in a call: the lines of a list or object that the other lacks, or else the whole argument. */
function ownLines(difference, side) {
  const theirs = new Set(linesOf(difference[side === "given" ? "wanted" : "given"]));
  return linesOf(difference[side]).filter((line) => /\w/.test(line) && !theirs.has(line));
}

function passages(difference, side) {
  if (difference[side] === null) return [];
  const own = ownLines(difference, side);
  return own.length ? own : [`${JSON.stringify(difference.argument)}: ${difference[side]}`];
}

/** Both values of each argument that differs. It stays two columns on a phone. */
export function differenceTable({ differences, basis }) {
  if (differences.length === 0) return null;
  const cell = (difference, side) => {
    const value = difference[side];
    if (value === null) return el(`td.${side}`, {}, el("i", {}, "left out"));
    const highlight = passagePattern(formatJson(value) ? ownLines(difference, side) : [value]);
    if (value.length > LONGEST_ON_A_LINE) return el(`td.${side}`, {}, textBlock(value, { code: true, highlight }));
    return el(`td.${side}`, {}, el("code", {}, withHits(formatJson(value)?.replace(/\n */g, " ") ?? value, highlight)));
  };
  const heads = ["This run gave", basis === "expected" ? "The task expects" : "A passing run gave"];
  const rows = (each) =>
    el(
      "tbody",
      {},
      el("tr", {}, el("th", { colspan: 2, scope: "rowgroup" }, el("code", {}, each.argument))),
      el("tr", {}, cell(each, "given"), cell(each, "wanted")),
    );
  const head = el(
    "tr",
    {},
    heads.map((words) => el("th", { scope: "col" }, words)),
  );
  return el("table.differences", {}, el("thead", {}, head), differences.map(rows));
}
