// What both review pages start with: who is at work, whether it is saved, and single keys.

import { byId, el, listenForKeys } from "pages/dom.js";
import { get, setOwner, setPerson } from "./api.js";
import { button, showDialog } from "./dialog.js";
import { startOutbox } from "./outbox.js";
import { inBrowser, inTab } from "./storage.js";
import { isTooEarly, waitFor, watchInput } from "./waiting.js";
import "pages/theme.js";

const SAVE_WORDS = { idle: "", saving: "Saving…", saved: "Saved", failing: "Not saved" };
const NATIVE_ENTER = "a, button, summary";

/** Resolves to the session, with `person` filled in. See `watchInput` for `redraw`, and `startOutbox` for the rest. */
export async function startPage({ redraw, compare, merge }) {
  let session = await get("session");
  if (session.name_is_fixed && !session.person) throw new Error("This review is private. Open the link that was made for you.");
  byId("title").textContent = session.title;
  document.title = `${session.title} · Misstep review`;
  if (!session.name_is_fixed) {
    // The tab's own name comes first, so that two people can share a browser.
    session = await sessionFor(inTab.read("person") ?? inBrowser.read("person"));
    rememberName(session.person);
  }
  showPerson(session);
  setOwner(session.owner);
  const shelf = [session.id, session.person].map(encodeURIComponent).join(":");
  startOutbox({ shelf, owner: session.owner, compare, merge, report: showSaving });
  watchInput(redraw);
  return session;
}

/** `currentKeys()` gives the actions by key. They are off while a dialog is open, and between views. */
export function bindKeys(currentKeys) {
  listenForKeys((event) => {
    if (document.querySelector("dialog[open]") || isTooEarly(event)) return {};
    return document.activeElement.closest(NATIVE_ENTER) ? { ...currentKeys(), Enter: null } : currentKeys();
  });
}

export function showProblem(error, retry = () => location.reload()) {
  const actions = el("div.actions", {}, button("Try again", retry), el("a.button", { href: "#" }, "Go to the list"));
  byId("view").replaceChildren(
    el("section.card.problem", { role: "alert" }, el("h1", {}, "This cannot be shown"), el("p", {}, error.message), actions),
  );
}

function showSaving(state, reason) {
  Object.assign(byId("saving"), { className: state, textContent: SAVE_WORDS[state] });
  const words = reason ? `${reason} Your work is kept in this browser, and is being sent again.` : "";
  if (byId("trouble").textContent === words) return;
  byId("trouble").textContent = words;
  document.body.style.setProperty("--top", `${byId("trouble").parentElement.offsetHeight}px`);
}

/** Asks until the server takes the name, and gives the session, which spells it the server's way. */
async function sessionFor(name, fault) {
  while (!name) name = await askName("", fault);
  setPerson(name);
  try {
    return await get("session");
  } catch (error) {
    if (error.status !== 400) throw error;
    return sessionFor(null, error.message);
  }
}

function rememberName(name) {
  inTab.write("person", name);
  inBrowser.write("person", name);
}

function showPerson({ person, name_is_fixed: isFixed }) {
  const rename = async () => {
    const name = await askName(person);
    if (!name || name === person) return;
    await waitFor(() => {});
    rememberName(name);
    location.reload();
  };
  byId("person").replaceChildren(isFixed ? el("span.tag", {}, person) : button(person, rename, { title: "Change who is labelling" }));
}

function askName(value, fault) {
  return showDialog("Who is labelling?", (close) => {
    const field = el("input", { value, required: "", maxlength: 60, pattern: ".*\\S.*", autofocus: "", autocomplete: "name" });
    const form = el("form.name", {}, el("label", {}, "Your name", field), el("button.button.primary", {}, "Continue"));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      close(field.value.trim().toWellFormed());
    });
    return [
      el("p", {}, "Your work is saved under this name. Use the same one each time."),
      fault && el("p.notice", { role: "alert" }, fault),
      form,
    ];
  });
}
