// Draws a question, its context, its decision, and the questions around it.

import { aside, passagePattern, textBlock } from "pages/content.js";
import { byId, el, formatNumber, viewHref } from "pages/dom.js";
import { button } from "./dialog.js";
import { currentVersion, isRight, rightAnswers } from "./questions-correction.js";

export const ROWS = 6;
export const STATES = { undecided: "Undecided", accepted: "Accepted", corrected: "Corrected", rejected: "Rejected" };

const WORD = /([\p{L}\p{N}_]+(?:[.-][\p{L}\p{N}_]+)*)/u;

const sum = (counts) => Object.values(counts).reduce((total, count) => total + count, 0);
const wordsOf = (text) => text.split(WORD).filter((_, place) => place % 2);
const tick = () => el("b.number", { role: "img", "aria-label": "Right answer", title: "Right answer" }, "✓");
const stateTag = (state) => el(`span.tag.${state}`, {}, STATES[state]);

export function drawPage(loaded, actions) {
  const { item, list, view } = loaded;
  const total = sum(list.states);
  const decided = total - (list.states.undecided ?? 0);
  const bar = el("progress", { value: decided, max: total || 1, "aria-label": "Questions decided" });
  byId("progress").replaceChildren(
    el("span", {}, el("b", {}, formatNumber(decided)), ` of ${formatNumber(total)}`, el("span.wide-only", {}, " decided")),
    bar,
  );
  const finished =
    total > 0 && decided === total && el("p.finished", {}, `Every question ${view.task ? "of this task " : ""}has a decision.`);
  const nothing = el("p.card.empty", {}, "No question matches. ", el("a", { href: "#" }, "Clear the filters"));
  byId("view").replaceChildren(
    el("div.question-page", {}, toolbar(loaded, actions), finished, item ? questionColumns(loaded, actions) : nothing),
  );
  if (item) showEndOfContext();
  scrollTo(0, 0);
}

export function compareDecisions(mine, saved) {
  const line = (whose, { decision, correction, note }) =>
    el(
      "p",
      {},
      `${whose}: `,
      stateTag(decision),
      correction && el("code", {}, ` ${rightAnswers(correction).join(", ")}`),
      note && ` “${note}”`,
    );
  return el("div.comparison", {}, line(`Saved by ${saved.by ?? "nobody"}`, saved), line("This tab", mine));
}

function toolbar({ item, list, view, lastAction }, actions) {
  const select = (name, all, counts, titles = {}) => {
    const choices = Object.entries(counts).map(([value, count]) =>
      el("option", { value }, `${titles[value] ?? value} (${formatNumber(count)})`),
    );
    const field = el("select", { "aria-label": `Filter by ${name}` }, el("option", { value: "" }, all), choices);
    field.value = view[name] ?? "";
    field.addEventListener("change", () => actions.go({ [name]: field.value }));
    return field;
  };
  const states = Object.fromEntries(Object.keys(STATES).map((state) => [state, list.states[state] ?? 0]));
  const isListed = list.questions.some(({ id }) => id === item?.id);
  return el(
    "div.question-bar",
    {},
    el(
      "h1",
      {},
      isListed ? `Question ${formatNumber(item.before + 1)} of ${formatNumber(list.total)}` : item ? "Outside the filter" : "Questions",
    ),
    el("p.hint", { role: "status" }, lastAction),
    button("Undo", actions.undo, { key: "u", disabled: !actions.canUndo() }),
    select("state", "Any state", states, STATES),
    select("task", "All tasks", list.tasks),
    button("Previous", actions.previous, { key: "k", kind: ".repeats", disabled: !item?.previous }),
    button("Next", actions.next, { key: "j", kind: ".repeats", disabled: !item?.next }),
  );
}

function questionColumns(loaded, actions) {
  const { id, question, review } = loaded.item;
  const { messages, ask } = splitQuestion(question.question);
  const version = currentVersion(loaded.item);
  const distinguishing = distinguishingWords(version);
  const figures = wordsOf(ask).filter((word) => /\d/.test(word));
  const evidence = [
    ...figures,
    ...rightAnswers(version)
      .flatMap(wordsOf)
      .filter((word) => distinguishing.has(word)),
  ].filter((word) => word.length > 3);
  const pressed = (state) => ({ "aria-pressed": String(review.decision === state) });
  const card = el(
    "section.card.question",
    { "data-question": id, "aria-labelledby": "ask" },
    el("p.hint", {}, sourceOf(question)),
    el("h2.text", { id: "ask" }, ask),
    version.options?.length
      ? options(version, distinguishing, question.kind !== "citation" && actions.choose)
      : completion(question, version),
    version !== question && original(question, version),
    el("div.decision", {}, stateTag(review.decision), review.by && el("span.hint", {}, `${review.by}, ${moment(review.at)}`)),
    review.note ? el("p.note.text", {}, review.note) : null,
    el(
      "div.decide",
      {},
      button("Accept", actions.accept, { key: "a", ...pressed("accepted") }),
      button("Correct", actions.correct, { key: "c", ...pressed("corrected") }),
      button("Reject", actions.reject, { key: "r", ...pressed("rejected") }),
      button("Note", actions.note, { key: "n" }),
      review.decision !== "undecided" && button("Clear", actions.clear, { key: "x" }),
    ),
  );
  return el(
    "div.question-columns",
    {},
    contextPanel(question, messages, passagePattern(evidence)),
    el("div.question-side", {}, card, neighbours(loaded)),
  );
}

/** The few words that tell near-identical options apart, or the values in a text answer. */
function distinguishingWords({ options, answer }) {
  if (!options?.length) return new Set(wordsOf(answer).filter((word) => /[\d\p{Lu}]/u.test(word)));
  const each = options.map((option) => new Set(wordsOf(option)));
  const common = [...each[0]].filter((word) => each.every((words) => words.has(word)));
  const differing = each.map((words) => [...words].filter((word) => !common.includes(word)));
  return new Set(differing.every((words) => words.length < common.length) ? differing.flat() : []);
}

// Options go by number, since letters here are keys that decide.
function options(version, distinguishing, choose) {
  const row = (text, place) => {
    const right = isRight(version, place);
    const marked = text.split(WORD).map((part) => (distinguishing.has(part) ? el("mark", {}, part) : part));
    const meaning = `Make option ${place + 1} the right answer`;
    const number = choose
      ? button(place + 1, () => choose(place), { "aria-label": meaning, title: meaning })
      : el("b.number", {}, place + 1);
    return el(right ? "li.right" : "li", {}, right ? tick() : number, el("code.text", {}, marked));
  };
  return el("ol.options", {}, version.options.map(row));
}

function completion({ cue }, { answer }) {
  const text = el("code.text", {}, el("span.cue", {}, cue), el("b", {}, answer));
  return el("ol.options", {}, el("li.right", {}, tick(), text));
}

function original(question, version) {
  const gone = (question.options ?? []).filter((option) => !version.options.includes(option));
  const line = (title, texts) => texts.map((text) => el("p", {}, `${title}: `, el("code.text", {}, text)));
  return el("div.hint", {}, line("The original answer", rightAnswers(question)), line("Reworded or removed", gone));
}

function neighbours({ item, list, offset, view }) {
  const row = ({ id, answer, state }, place) => {
    const link = { href: viewHref({ question: id, ...view }), "aria-current": id === item.id && "true" };
    return el("li", {}, el("a", link, el("span.hint", {}, formatNumber(offset + place + 1)), el("code", {}, answer), stateTag(state)));
  };
  return (
    list.questions.length > 0 && el("nav.card.neighbours", { "aria-label": "Nearby questions" }, el("ol", {}, list.questions.map(row)))
  );
}

function sourceOf({ task, source }) {
  return [task, source?.record_id, Number.isInteger(source?.step) && `step ${source.step}`].filter(Boolean).join(" · ");
}

const moment = (stamp) => new Date(stamp).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });

const BUILT = /^### Run\n([\s\S]*)\n### Question\n([\s\S]*)$/;
const MESSAGE_START = /\n(?=(?:Instructions|User|Agent|Result): |Agent calls |\[\.\.\. messages left out)/;
const SPEAKERS = [
  ["Tools:\n", "Tools", "system"],
  ["Instructions: ", "Instructions", "system"],
  ["User: ", "User", "user"],
  ["Agent: ", "Agent", "assistant"],
  ["Agent calls ", "Call", "assistant", true],
  ["Result: ", "Result", "tool", true],
];

/** A built question is a run and then what it asks. Any other is all context. */
function splitQuestion(text) {
  const [, run, ask] = BUILT.exec(text) ?? [];
  return run ? { messages: run.split(MESSAGE_START), ask } : { messages: [text], ask: "Is the marked answer right?" };
}

/** What a model reads before it answers, with long messages folded. */
function contextPanel({ prefix }, messages, highlight) {
  const examples = prefix && aside("Worked examples, which come first in the prompt", () => textBlock(prefix, { fold: false }));
  const turns = messages.map((text, place) => turn(text, { highlight, fold: place < messages.length - 1 }));
  return el("section.card", { id: "context", tabindex: 0, "aria-label": "Context" }, el("div.transcript", {}, examples || null, turns));
}

function showEndOfContext() {
  byId("context").scrollTop = byId("context").scrollHeight;
  byId("context").focus({ preventScroll: true });
}

export function unfoldContext() {
  const panel = byId("context");
  if (!panel) return;
  const folded = panel.querySelectorAll(".folded > .unfold");
  const fromEnd = panel.scrollHeight - panel.scrollTop;
  for (const button of folded.length ? folded : panel.querySelectorAll(".unfold")) button.click();
  panel.scrollTop = panel.scrollHeight - fromEnd;
}

function turn(text, options) {
  const [opening, name, role, code] = SPEAKERS.find(([opening]) => text.startsWith(opening)) ?? [];
  if (!opening) return textBlock(text, options);
  const body = textBlock(text.slice(opening.length), { ...options, code });
  return el(`div.turn.${role}`, {}, el("div.speaker", {}, name), el("div.turn-body", {}, body));
}
