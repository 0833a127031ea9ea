// Reviewing a question set: which question is on show, and what each key does to it.

import { byId, currentView, el, viewHref } from "pages/dom.js";
import { apiPath, get } from "./api.js";
import { askForNote, showHelp } from "./dialog.js";
import { bindKeys, showProblem, startPage } from "./frame.js";
import { allSent, save } from "./outbox.js";
import { askForCorrection, currentVersion, decisionFor } from "./questions-correction.js";
import { compareDecisions, drawPage, ROWS, STATES, unfoldContext } from "./questions-view.js";

const KEYS = {
  Decide: [
    ["a", "Accept"],
    ["r", "Reject"],
    ["1 9", "Make this option the right one"],
    ["c", "Correct the options or the answer"],
    ["n", "Add a note"],
    ["x", "Clear the decision"],
    ["u", "Undo"],
  ],
  Move: [
    ["j k", "Next and previous question"],
    [".", "First undecided question"],
    ["↑ ↓", "Scroll the context"],
    ["o", "Unfold or fold the context"],
    ["s t", "Filter by state, or by task"],
  ],
};
const GUIDE = {
  Accept: "if the context alone shows that the marked answer is right, and that no other is as good.",
  Correct: "if another answer is right, or an option needs other words or must go. The original is kept.",
  Reject: "if it cannot be answered from the context, has several good answers, or gives its answer away.",
};

/** Null between questions, so that no key decides one that has not been seen. */
let shown = null;
let latestRequest = 0;
let lastAction = "";
const undoable = [];
// An undo starts from this tab's own last save, so it cannot overwrite a later one unasked.
const ownRevisions = new Map();

const filters = () =>
  Object.fromEntries(Object.entries(currentView()).filter(([name, value]) => value && ["state", "task"].includes(name)));

async function firstMatching(query) {
  return (await get("questions", { ...filters(), ...query, limit: 1 })).questions[0]?.id;
}

async function load() {
  await allSent();
  const view = filters();
  const id = currentView().question || (!view.state && (await firstMatching({ state: "undecided" }))) || (await firstMatching());
  const item = id ? await get("question", { ...view, id }) : null;
  const offset = Math.max(0, (item?.before ?? 0) - 2);
  return { view, item, offset, list: await get("questions", { ...view, offset, limit: ROWS }) };
}

async function show() {
  latestRequest += 1;
  const request = latestRequest;
  shown = null;
  try {
    const loaded = await load();
    if (request !== latestRequest) return;
    history.replaceState(null, "", viewHref({ question: loaded.item?.id, ...loaded.view }));
    drawPage({ ...loaded, lastAction }, actions);
    shown = loaded;
  } catch (error) {
    if (request === latestRequest) showProblem(error, show);
  }
}

function go(view) {
  const address = viewHref({ question: null, ...filters(), ...view });
  if (address !== location.hash) history.pushState(null, "", address);
  return show();
}

/** Resolves, once the server has answered, to whether the decision is on disk. */
async function store(id, revision, { decision, correction, note }) {
  let isSaved = false;
  const saved = (review) => {
    ownRevisions.set(id, review.revision);
    isSaved = true;
  };
  shown = null;
  save(apiPath("question", { id }), revision, { decision, correction, note }, { saved });
  await allSent();
  return isSaved;
}

async function decide({ id, review, next }, change, { stay = false } = {}) {
  const request = latestRequest;
  const isSaved = await store(id, review.revision, { ...review, ...change });
  if (isSaved) undoable.push({ id, review });
  lastAction = isSaved ? `Last: ${change.decision ?? "note kept"}` : "";
  // The reviewer may have followed a link meanwhile.
  if (request !== latestRequest) return;
  if (stay || !isSaved) return show();
  const undecided = next ? null : await firstMatching({ state: "undecided" }).catch(() => null);
  return go({ question: next ?? undecided ?? id });
}

async function undo() {
  if (!shown || undoable.length === 0) return;
  const { id, review } = undoable.pop();
  lastAction = (await store(id, ownRevisions.get(id), review)) ? "Undone" : "";
  return go({ question: id });
}

const onQuestion =
  (action) =>
  (...given) =>
    shown?.item && action(shown.item, ...given);

function cycle(name, values) {
  const choices = [undefined, ...values];
  go({ [name]: choices[(choices.indexOf(filters()[name]) + 1) % choices.length] });
}

const actions = {
  // Accepting what is on show must not throw its correction away.
  accept: onQuestion((item) => decide(item, decisionFor(item.question, currentVersion(item)))),
  reject: onQuestion((item) => decide(item, { decision: "rejected", correction: null })),
  clear: onQuestion((item) => decide(item, { decision: "undecided", correction: null }, { stay: true })),
  choose: onQuestion((item, answer) => {
    const { options } = currentVersion(item);
    if (item.question.kind !== "citation" && answer < options?.length) decide(item, decisionFor(item.question, { options, answer }));
  }),
  correct: onQuestion(async (item) => {
    const change = await askForCorrection(item);
    if (change) decide(item, change, { stay: true });
  }),
  note: onQuestion(async (item) => {
    const note = await askForNote("Note on this question", item.review.note);
    if (note !== undefined && note !== item.review.note) decide(item, { note }, { stay: true });
  }),
  next: onQuestion(({ next }) => next && go({ question: next })),
  previous: onQuestion(({ previous }) => previous && go({ question: previous })),
  canUndo: () => undoable.length > 0,
  undo,
  go,
};

function help() {
  const advice = Object.entries(GUIDE).map(([verb, when]) => el("p", {}, el("b", {}, verb), ` ${when}`));
  const use = el(
    "p",
    {},
    el("code", {}, "probe run"),
    " and ",
    el("code", {}, "probe audit"),
    " leave rejected questions out, and use corrections.",
  );
  showHelp(KEYS, [el("h3", {}, "Is it a fair question?"), advice, use]);
}

const keys = {
  ...Object.fromEntries(Array.from({ length: 9 }, (_, place) => [place + 1, () => actions.choose(place)])),
  a: actions.accept,
  r: actions.reject,
  c: actions.correct,
  n: actions.note,
  x: actions.clear,
  u: undo,
  j: actions.next,
  k: actions.previous,
  o: unfoldContext,
  s: () => cycle("state", Object.keys(STATES)),
  t: () => shown && cycle("task", Object.keys(shown.list.tasks)),
  ".": () => go({ state: null }),
  "?": help,
};

try {
  await startPage({ compare: compareDecisions });
  byId("help").addEventListener("click", help);
  // A held key would decide question after question.
  addEventListener("keydown", (event) => event.repeat && /^[ar1-9]$/.test(event.key) && event.stopPropagation(), true);
  bindKeys(() => keys);
  addEventListener("hashchange", show);
  await show();
} catch (error) {
  showProblem(error);
}
