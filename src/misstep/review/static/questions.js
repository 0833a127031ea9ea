// Reviewing a question set: which question is on show, and what each key does to it.

import { byId, currentView, el, viewHref } from "pages/dom.js";
import { apiPath, get } from "./api.js";
import { askForNote, showHelp } from "./dialog.js";
import { bindKeys, showProblem, startPage } from "./frame.js";
import { save } from "./outbox.js";
import { askForCorrection, currentVersion, decisionFor } from "./questions-correction.js";
import { compareDecisions, drawPage, ROWS, STATES, unfoldContext } from "./questions-view.js";
import { drawn, waitFor } from "./waiting.js";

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

let shown = null;
let lastAction = "";
/** Each has the `review` to go back to, and the `revision` that this tab made, so that no later one is undone unasked. */
const undoable = [];

const filters = (view = currentView()) =>
  Object.fromEntries(Object.entries(view).filter(([name, value]) => value && ["state", "task"].includes(name)));

const firstMatching = async (query) => (await get("questions", { ...query, limit: 1 })).questions[0]?.id;

async function load(wanted) {
  const view = filters(wanted);
  const id = wanted.question || (!view.state && (await firstMatching({ ...view, state: "undecided" }))) || (await firstMatching(view));
  const item = id ? await get("question", { ...view, id }) : null;
  const offset = Math.max(0, (item?.before ?? 0) - 2);
  return { view, item, offset, list: await get("questions", { ...view, offset, limit: ROWS }) };
}

function draw() {
  history.replaceState(null, "", viewHref({ question: shown.item?.id, ...shown.view }));
  drawPage({ ...shown, lastAction }, actions);
  drawn();
}

/** `where()` is asked once all work is saved, and gives the parts of the address to change, if any. */
async function show(where, options) {
  try {
    const loaded = await waitFor(async () => load({ ...currentView(), ...(await where?.()) }), options);
    const address = viewHref({ question: loaded.item?.id, ...loaded.view });
    if (where && address !== location.hash) history.pushState(null, "", address);
    shown = loaded;
    draw();
  } catch (error) {
    shown = null;
    showProblem(error, () => show(where));
  }
}

const go = (view) => show(() => ({ question: null, ...view }), { atOnce: true });

/** The question on show follows the change, since the person may come back to it before it is saved. */
function store({ id, review: before }, { decision, correction, note }, onSaved) {
  const become = (review) => shown?.item?.id === id && Object.assign(shown.item, { review });
  const answered = (review = before) => become(review) && !byId("view").inert && draw();
  const saved = (review) => {
    onSaved(review);
    answered(review);
  };
  lastAction = "";
  become({ ...before, decision, correction, note, set_aside: decision === "rejected" ? (before.correction ?? before.set_aside) : null });
  save(apiPath("question", { id }), before, { decision, correction, note }, { saved, dropped: answered });
}

function decide(item, change, { stay = false } = {}) {
  const { id, review, next } = item;
  let movesOn = false;
  store(item, { ...review, ...change }, ({ revision }) => {
    undoable.push({ id, review, revision });
    lastAction = `Last: ${change.decision ?? "note kept"}`;
    movesOn = !stay;
  });
  show(async () => ({ question: (movesOn && (next ?? (await firstMatching({ ...filters(), state: "undecided" })))) || id }));
}

function undo() {
  if (!shown || undoable.length === 0) return;
  const { id, review, revision } = undoable.pop();
  const earlier = undoable.findLast((each) => each.id === id && each.revision === review.revision);
  const undone = (saved) => {
    lastAction = "Undone";
    if (earlier) earlier.revision = saved.revision;
  };
  const target = { id, review: { ...review, revision } };
  // A rejection sets aside whichever correction stands before it.
  if (review.set_aside) store(target, { ...review, decision: "corrected", correction: review.set_aside }, undone);
  store(target, review, undone);
  show(() => ({ question: id }));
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
  await startPage({ redraw: draw, compare: compareDecisions });
  byId("help").addEventListener("click", help);
  // A held key would decide question after question.
  addEventListener("keydown", (event) => event.repeat && /^[ar1-9]$/.test(event.key) && event.stopPropagation(), true);
  bindKeys(() => keys);
  addEventListener("hashchange", () => show());
  await show(null, { atOnce: true });
} catch (error) {
  showProblem(error);
}
