// The account of a coding session, as `account.py` gives it.

import { aside, withCode, withoutTerminalCodes } from "pages/content.js";
import { counted, el, formatNumber } from "pages/dom.js";

const FILES_IN_SIGHT = 6;
const CHECKS_IN_SIGHT = 4;
const REQUEST_LENGTH = 300;
const KINDS = { tests: "Tests", build: "Build", lint: "Lint" };
const DIFF_LINES = { "+": "ins", "-": "del" };

/** `findings` is what the judge says to look at. */
export function accountView({ requests, files, checks, closing }, { messages, findings, hrefFor }) {
  const link = (position, noun = "step") => el("a.at", { href: hrefFor(position) }, `${noun} ${position}`);
  const request = (position) => el("p", {}, excerpt(messages[position].text), " ", link(position, "message"));
  const kept = files.filter(({ state }) => state !== "temporary");
  const temporary = files.filter(({ state }) => state === "temporary");
  const file = (each) => fileView(each, link);
  const rows = [
    ["Asked", firstOf(requests, 1, "later message", request), "The log does not hold the request."],
    ["Look at", [findings]],
    [
      "Files changed",
      [...firstOf(kept, FILES_IN_SIGHT, "more file", file), ...firstOf(temporary, 0, "temporary file", file)],
      "The log shows none.",
    ],
    [
      "Tests, build, lint",
      firstOf(checks, CHECKS_IN_SIGHT, "earlier command", (check) => checkView(check, link)),
      "The log shows no run of these.",
    ],
    ["Claimed", closing ? [closingView(closing, link)] : [], "The agent said nothing."],
  ];
  const row = ([title, parts, whenEmpty]) => [el("dt", {}, title), el("dd", {}, parts.length ? parts : el("p.hint", {}, whenEmpty))];
  return el("dl.account", {}, rows.map(row));
}

/** The first few items, and a fold that holds the rest. */
function firstOf(items, count, noun, draw) {
  const rest = items.slice(count);
  const fold = () => aside(counted(rest.length, noun), () => el("div.rest", {}, rest.map(draw)));
  return [...items.slice(0, count).map(draw), ...(rest.length ? [fold()] : [])];
}

function excerpt(text) {
  const line = withoutTerminalCodes(text).trim().replace(/\s+/g, " ");
  return line.length > REQUEST_LENGTH ? `${line.slice(0, REQUEST_LENGTH)}…` : line;
}

function fileView({ path, state, edits }, link) {
  const about = [state !== "temporary" && state, edits.length > 1 && counted(edits.length, "edit")].filter(Boolean);
  const title = [el("code", {}, path), " ", el("span.hint", {}, about.join(", "))];
  const edit = ({ step, kind, diff, cut }) => [
    el("p.hint", {}, `${kind[0].toUpperCase()}${kind.slice(1)} at `, link(step), cut ? `; ${counted(cut, "more line")} there` : null),
    diff ? diffView(diff) : null,
  ];
  return aside(title, () => el("div.rest", {}, edits.map(edit)));
}

function diffView(diff) {
  const lines = withoutTerminalCodes(diff).split("\n");
  // Deep indents would leave no room for the code on a narrow screen.
  const indent = Math.min(...lines.map((text) => text.match(/^[-+ ](\s*)\S/)?.[1].length ?? Infinity));
  const line = (text) => el(DIFF_LINES[text[0]] ?? "span", {}, text === "@@" ? "⋯\n" : `${text.charAt(0)} ${text.slice(1 + indent)}\n`);
  return el("pre.text.diff", {}, lines.map(line));
}

function checkView({ kind, command, step, passed, counts, times, outdated }, link) {
  const result = passed === null ? el("b", {}, `${KINDS[kind]}: result unknown`) : verdictOn(kind, passed);
  const numbers = ["passed", "failed", "skipped"].filter((name) => counts[name]).map((name) => `${formatNumber(counts[name])} ${name}`);
  const remarks = [times > 1 && `, the last of ${counted(times, "run")}`, outdated && "; code changed since"];
  const head = el("p", {}, result, numbers.length > 0 && ` (${numbers.join(", ")})`, " ", el("span.hint", {}, link(step), remarks));
  return el("div", {}, head, el("code.command", {}, command));
}

const verdictOn = (kind, passed) => (passed ? el("b.passed", {}, `${KINDS[kind]} passed`) : el("b.failed", {}, `${KINDS[kind]} failed`));

function closingView({ step, claims, words }, link) {
  if (claims.length) return claims.map((claim) => el("p", {}, el("q", {}, withCode(claim)), " ", link(step)));
  return el("p", {}, el("span.hint", {}, "Last words: "), el("q", {}, withCode(words)), " ", link(step));
}
