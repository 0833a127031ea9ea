// Correcting a question. A version of one is its `options`, if it has any, and its `answer`.

import { el } from "pages/dom.js";
import { button, onEnter, showDialog } from "./dialog.js";

export const currentVersion = ({ question, review }) => review.correction ?? review.set_aside ?? question;

export const isRight = ({ answer }, place) => [answer].flat().includes(place);

export const rightAnswers = (version) =>
  version.options?.length ? version.options.filter((_, place) => isRight(version, place)) : [version.answer];

/** A correction that changes nothing is an acceptance. */
export function decisionFor(original, { options, answer }) {
  const content = (version) => JSON.stringify([version.options?.toSorted() ?? [], rightAnswers(version).toSorted()]);
  if (content(original) === content({ options, answer })) return { decision: "accepted", correction: null };
  return { decision: "corrected", correction: { options, answer } };
}

/** Resolves to the decision with its note, or to undefined if it is given up. */
export function askForCorrection(item) {
  const version = currentVersion(item);
  const editor = version.options?.length ? optionsEditor(version, item.question.kind === "citation") : textEditor(version, item.question);
  const note = el("textarea", { rows: 2, maxlength: 4000 }, item.review.note);
  const fault = el("p.fault", { role: "alert" });
  const fill = (close) => {
    const keep = () => {
      const edited = editor.read();
      if (edited.fault) fault.textContent = edited.fault;
      else close({ ...decisionFor(item.question, edited), note: note.value.trim().toWellFormed() });
    };
    const fields = el("div.correction", {}, editor.nodes, el("label", {}, "Note", note), fault);
    onEnter(fields, keep);
    return [
      fields,
      el("div.actions", {}, button("Cancel", close, { key: "Esc" }), button("Save", keep, { key: "Enter", kind: ".primary" })),
    ];
  };
  return showDialog("Correct this question", fill, ".roomy");
}

// A field rewrites line ends, so text that was not edited is given back as it came.
function textField(text, attributes) {
  const field = el("textarea.code", { spellcheck: "false", rows: 1, ...attributes }, text);
  const opening = field.value;
  field.setSelectionRange(opening.length, opening.length);
  return { field, read: () => (field.value === opening ? text : field.value.trim().toWellFormed()) };
}

function textEditor({ answer }, { kind }) {
  const { field, read } = textField(answer, { autofocus: "" });
  const fault = () => {
    if (!read()) return "Write the answer.";
    if (kind === "text") return read().includes("]") && "A “]” would end this kind of answer early.";
    if (kind === "command" && read().includes(";")) return "A “;” would end this kind of answer early.";
    return read().trim().includes("\n") && "This kind of answer is one line.";
  };
  return { nodes: el("label", {}, "The answer", field), read: () => ({ answer: read(), fault: fault() }) };
}

function optionsEditor(version, takesSeveral) {
  const rows = version.options.map((text, place) => {
    const mark = el("input", { type: takesSeveral ? "checkbox" : "radio", name: "right", "aria-label": `Option ${place + 1} is right` });
    mark.checked = isRight(version, place);
    return { mark, ...textField(text, { "aria-label": `Option ${place + 1}`, autofocus: place === 0 && "" }) };
  });
  const read = () => {
    const kept = rows.filter((row) => row.read());
    const options = kept.map((row) => row.read());
    const right = kept.flatMap((row, place) => (row.mark.checked ? [place] : []));
    if (options.length < 2) return { fault: "Keep at least two options." };
    if (new Set(options).size < options.length) return { fault: "Two options are the same." };
    if (right.length === 0) return { fault: "Mark the right option." };
    return { options, answer: takesSeveral ? right : right[0] };
  };
  const hint = el("p.hint", {}, "Mark the right option. Empty an option to remove it. Shift+Enter starts a new line.");
  return { nodes: [hint, rows.map(({ mark, field }, place) => el("div.option-field", {}, mark, el("b", {}, place + 1), field))], read };
}
