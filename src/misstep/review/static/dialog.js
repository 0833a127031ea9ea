// Buttons and modal dialogs. The browser keeps the focus inside a dialog, and gives it back afterwards.

import { el } from "pages/dom.js";

let opened = 0;

export function button(words, action, { key, kind = "", ...attributes } = {}) {
  const hint = key && el("kbd", { "aria-hidden": "true" }, key);
  const made = el(`button.button${kind}`, { type: "button", ...attributes }, el("span", {}, words), hint);
  made.addEventListener("click", () => action());
  return made;
}

/** Changes the words of a `button`. */
export function reword(control, words) {
  if (control.firstChild.textContent !== words) control.firstChild.textContent = words;
}

/** A key that is held down a moment too long must not label steps that nobody has read. */
export const once = (action) => (event) => event?.repeat || action();

/** Enter does the action, and Shift+Enter starts a new line. */
export function onEnter(element, action) {
  element.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    action();
  });
}

/** `fill(close)` gives the content. Resolves to what `close` is given, or to undefined on Esc. */
export function showDialog(title, fill, kind = "") {
  return new Promise((resolve) => {
    opened += 1;
    const id = `dialog-${opened}`;
    // Starting on the title, a key that was meant for the page presses no button.
    const heading = el("h2", { id, tabindex: -1 }, title);
    const dialog = el(`dialog.card${kind}`, { "aria-labelledby": id }, heading);
    const close = (answer) => {
      dialog.close();
      dialog.remove();
      resolve(answer);
    };
    dialog.append(el("div.dialog-body", {}, fill(close)));
    dialog.addEventListener("close", () => close());
    document.body.append(dialog);
    dialog.showModal();
    (dialog.querySelector("[autofocus]") ?? heading).focus();
  });
}

/** Asks until one of the options, `{answer: words}`, is chosen. */
export async function choose(title, content, options) {
  const buttons = (close) => Object.entries(options).map(([answer, words]) => button(words, () => close(answer)));
  const answer = await showDialog(title, (close) => [content, el("div.actions", {}, buttons(close))]);
  return answer ?? choose(title, content, options);
}

/** Resolves to the new text, or to undefined if it is given up. */
export function askForNote(title, text = "") {
  return showDialog(title, (close) => {
    const field = el("textarea", { rows: 4, maxlength: 4000, autofocus: "", "aria-label": title }, text);
    const keep = () => close(field.value.trim().toWellFormed());
    field.setSelectionRange(text.length, text.length);
    onEnter(field, keep);
    const actions = [button("Cancel", close, { key: "Esc" }), button("Keep note", keep, { key: "Enter", kind: ".primary" })];
    return [field, el("div.actions", {}, actions)];
  });
}

/** `groups` is `{heading: [["j k", "what they do"], ...]}`, and `guide` any nodes. */
export function showHelp(groups, guide) {
  const row = ([keys, words]) => [
    el(
      "dt",
      {},
      keys.split(" ").map((key) => el("kbd", {}, key)),
    ),
    el("dd", {}, words),
  ];
  const lists = Object.entries(groups).map(([name, keys]) => [el("h3", {}, name), el("dl", {}, keys.map(row))]);
  const fill = (close) => [
    button("Close", close, { key: "Esc", kind: ".corner" }),
    el("div.help-columns", {}, el("div.key-list", {}, lists), el("div.guide", {}, guide)),
  ];
  return showDialog("Keys and guide", fill, ".wide");
}
