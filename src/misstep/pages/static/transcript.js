// A run's messages. It knows no judge: `notesFor` supplies whatever is said about a step.

import { aside, formatJson, searchable, textBlock, withHits } from "pages/content.js";
import { counted, el, markCurrent } from "pages/dom.js";
import { markIcon } from "pages/steps.js";

/**
 * @typedef {{name: string, arguments: string, result: number | null}} Call
 * @typedef {{role: string, text: string, calls: Call[], reasoning?: string, name?: string, failed?: boolean, guessed?: boolean, state?: string, source?: string}} Message
 * @typedef {object} TranscriptOptions
 * @property {(position: number) => string} hrefFor
 * @property {(position: number) => string} markFor
 * @property {Record<string, string>} names What each mark is called.
 * @property {(position: number) => Node | Node[] | null} notesFor
 * @property {(position: number) => RegExp | null} highlightFor
 * @property {RegExp | null} [search] What the reader is looking for.
 * @property {string} [tools] The tools' definitions, as JSON.
 */

const SPEAKERS = { system: "System", user: "User", tool: "Tool" };
const LONGEST_NOTE = 200;

/** A short system message, such as a user's slash command, is a note and is read with the rest. */
export const isPrompt = (role, text) => role === "system" && text.length > LONGEST_NOTE;

export const isTeam = (messages) => new Set(messages.flatMap(({ role, name }) => (role === "assistant" && name ? [name] : []))).size > 1;

/** @param {Message[]} messages @param {TranscriptOptions} options */
export function transcriptView(messages, options) {
  const besideCalls = new Set(messages.flatMap(({ calls }) => calls.map(({ result }) => result)));
  const inTeam = isTeam(messages);
  const turns = messages.map((message, position) => {
    if (besideCalls.has(position)) return null;
    if (message.role === "assistant") return stepTurn(messages, position, options, inTeam);
    return turn(message.role, SPEAKERS[message.role], position, plainBody(message, position, options));
  });
  return el("ol.transcript", {}, options.tools && toolsTurn(options.tools), turns);
}

/** The steps of a run whose messages are not at hand. @param {TranscriptOptions} options */
export function stepsWithoutText(positions, options) {
  return el(
    "ol.transcript",
    {},
    positions.map((position) => stepFrame(position, options)),
  );
}

/** Scrolls to a message, and to the words of interest in it. */
export function revealMessage(transcript, position) {
  const target = transcript.querySelector(`[data-position="${position}"]`);
  markCurrent(transcript.querySelectorAll("[data-position]"), (other) => other === target);
  if (!target) return;
  target.querySelector(":scope > .aside.prompt")?.setAttribute("open", "");
  target.focus({ preventScroll: true });
  target.scrollIntoView({ block: "start" });
  if (!target.querySelector(".finding")) target.querySelector("mark")?.scrollIntoView({ block: "nearest" });
}

function turn(classes, speaker, position, ...body) {
  const content = el("div.turn-body", { "data-position": position, tabindex: -1 }, body);
  return el(`li.turn.${classes}`, {}, el("div.speaker", {}, speaker), content);
}

function toolsTurn(tools) {
  const title = counted(JSON.parse(tools).length, "tool definition");
  return turn(
    "system",
    "Tools",
    null,
    aside(title, () => el("pre.text", {}, formatJson(tools))),
  );
}

/** Text that stays closed, unless it is quoted or the search finds something in it. */
function closedText(title, text, marks) {
  const open = [marks.search, marks.highlight].some((pattern) => pattern?.test(searchable(text)));
  return aside(title, () => textBlock(text, { ...marks, fold: open }), { open });
}

const marksFor = (position, { highlightFor, search }) => ({ highlight: highlightFor(position), search });

function plainBody({ role, text, name, failed }, position, options) {
  const marks = marksFor(position, options);
  if (isPrompt(role, text)) {
    const prompt = closedText(`System prompt, ${counted(text.length, "character")}`, text, marks);
    prompt.classList.add("prompt");
    return prompt;
  }
  const stray = `${failed ? "Failure" : "Result"}${name ? ` from ${name}` : ""} that answers no call`;
  return [role === "tool" && el("p.hint", {}, stray), textBlock(text, { code: role === "tool", ...marks })];
}

function stepFrame(position, { hrefFor, markFor, names, notesFor }, ...body) {
  const mark = markFor(position);
  const speaker = [el("a", { href: hrefFor(position) }, `Step ${position}`), markIcon(mark, names[mark])];
  return turn(`assistant.${mark}`, speaker, position, notesFor(position), body);
}

function stepTurn(messages, position, options, inTeam) {
  const { text, name, calls, reasoning, source, state } = messages[position];
  const marks = marksFor(position, options);
  const spoke = text.trim() !== "";
  return stepFrame(
    position,
    options,
    inTeam && name && el("p.agent", {}, withHits(name, marks.search)),
    state && closedText("New in the session's state", state, marks),
    reasoning && closedText("Reasoning", reasoning, marks),
    spoke && textBlock(text, marks),
    !spoke && calls.length === 0 && el("p.hint", {}, "An empty message"),
    calls.map((call) => el("div.exchange", {}, callPane(call, marks), resultPane(messages, call.result, options))),
    source && el("p.hint.source", {}, `In the log: ${source}`),
  );
}

export function callPane(call, marks, verb = "Calls ") {
  const title = el("h3", {}, verb, el("code", {}, withHits(call.name, marks.search)));
  return el("div", {}, title, textBlock(call.arguments, { code: true, ...marks }));
}

function resultPane(messages, position, options) {
  if (position === null) return el("div", {}, el("h3", {}, "No result in the log"));
  const { text, failed, guessed } = messages[position];
  const title = failed ? el("h3.failed", {}, "Failed") : el("h3", {}, text ? "Result" : "Empty result");
  const body = textBlock(text, { code: true, ...marksFor(position, options) });
  const doubt = guessed && el("p.hint", {}, "Paired by guess: it may answer another call of this step");
  return el("div", { "data-position": position, tabindex: -1 }, title, doubt, body);
}
