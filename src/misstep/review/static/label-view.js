// One person labels one run.

import { counted, el, viewHref } from "pages/dom.js";
import { get } from "./api.js";
import { carryOffer, chooseSteps, offerLine, upTo, upToWords } from "./carry.js";
import { askForNote, button, once, reword } from "./dialog.js";
import {
  editableLabelling,
  edited,
  entryAt,
  isSet,
  labelChip,
  labelWords,
  listOfSteps,
  markOf,
  OUTCOME,
  stopName,
  symptomsOf,
} from "./labels.js";
import { allSent, Draft } from "./outbox.js";
import { openNext, openPrevious, refreshProgress } from "./queue.js";
import { RunView } from "./run-view.js";
import { inBrowser } from "./storage.js";
import { SuggestionSwitch, wantsSuggestions } from "./suggestions.js";

const LOCKED = "These labels are locked, as someone else has finished this run too. Change the final ones under Compare.";
const REOPENED = "This run is not finished while a label is missing. Give it, and the run is finished again.";

export async function labelView(session, id) {
  return new LabelView(session, await get("run", { id, suggestions: Number(wantsSuggestions(session)) }));
}

class LabelView {
  /** The error that was marked last, while its offer stands. */
  #marked;
  #painted = [];
  /** The run was finished until a label was cleared. The browser keeps this, so that it outlasts a reload. */
  #isReopened;
  #wasFinished;

  constructor(session, opened) {
    const { id } = opened;
    this.opened = opened;
    this.draft = new Draft("labelling", opened, opened.mine, editableLabelling);
    this.suggestions = new SuggestionSwitch(session, opened, (words) => this.#act(() => words));
    const act = (action) => () => this.#act(action);
    const edit = (action) => act(() => (opened.locked ? LOCKED : action()));
    const give = (label) => edit(() => this.#give(label))();
    const choose = (offer) => chooseSteps(offer, opened.run.messages, this.draft.now);
    const actions = {
      a: edit(() => this.#acceptRest()),
      c: edit(() => this.#carry((offer) => (offer.proposed.length > 0 ? offer.proposed : choose(offer)))),
      C: edit(() => this.#carry(choose)),
      t: edit(() => this.#carry((offer) => upTo(offer, this.view.at))),
      w: edit(() => this.#writeNote()),
      x: () => give(null),
      u: edit(() => this.#retrace(() => this.draft.undo(), "Undone.", "Nothing to undo in this run.")),
      U: edit(() => this.#retrace(() => this.draft.redo(), "Redone.", "Nothing to redo.")),
      e: () => this.view.goTo(this.view.nextWhere((stop) => [null, -1].includes(this.#labelAt(stop)))),
      s: () => this.suggestions.toggle(),
      n: once(act(() => openNext(session, id))),
      b: act(() => openPrevious(id)),
      d: act(() => (this.draft.now.finished ? location.assign(viewHref({ settle: id })) : "Finish this run before you compare.")),
      Enter: once(act(() => this.#finish(session))),
    };
    this.buttons = {
      rest: button("", actions.a, { key: "a", kind: ".rest" }),
      compare: button("Compare", actions.d, { key: "d" }),
      upTo: button("", actions.t, { key: "t" }),
      note: button("Note", actions.w, { key: "w" }),
      undo: button("Undo", actions.u, { key: "u", kind: ".repeats" }),
      redo: button("Redo", actions.U, { key: "U", kind: ".repeats" }),
      clear: button("Clear", actions.x, { key: "x" }),
      finish: button("", actions.Enter, { key: "Enter" }),
    };
    const { rest, compare, note, undo, redo, clear, finish } = this.buttons;
    const nextError = button("Next error", actions.e, { key: "e", kind: ".repeats", title: "Next error or unlabelled step" });
    const others = [nextError, clear, note, undo, redo, compare, rest, finish];
    const tools = [this.suggestions.elements, button("Previous run", actions.b, { key: "b" }), button("Skip", actions.n, { key: "n" })];
    const above = opened.locked && el("p.notice", {}, LOCKED);
    this.view = new RunView(opened, { mode: "run", tools, above, give, others, onMove: () => this.#paint() });
    this.controls = this.view.controls;
    this.element = this.view.element;
    this.keys = { ...this.view.keys, ...actions };
    const key = `reopened:${session.owner}:${opened.digest}`;
    this.#wasFinished = inBrowser.read(key);
    this.#followFinished(key);
    this.draft.onChange = () => {
      this.#followFinished(key);
      this.#paint();
    };
  }

  #followFinished(key) {
    this.#isReopened = this.#wasFinished && this.#unlabelled().length > 0;
    this.#wasFinished = this.draft.now.finished || this.#isReopened;
    if (this.#isReopened) inBrowser.write(key, true);
    else inBrowser.remove(key);
  }

  follow(step) {
    this.view.follow(step, this.#unlabelled()[0] ?? this.view.stops[0]);
    this.#say(this.suggestions.shown?.gap);
  }

  #say(words) {
    this.controls.say([words, this.#isReopened && REOPENED].filter(Boolean).join(" "));
  }

  /** An action may give words for the person. */
  async #act(action) {
    this.controls.say();
    try {
      this.#say(await action());
    } catch (error) {
      this.#say(error.message);
    }
    this.#paint();
  }

  #labelAt = (stop) => entryAt(this.draft.now, stop).label;

  #unlabelled = () => this.view.stops.filter((stop) => !isSet(this.#labelAt(stop)));

  #change(changes, stop = this.view.at) {
    this.#marked = undefined;
    const next = edited(this.draft.now, changes);
    if (this.#isReopened) next.finished = this.view.stops.every((each) => isSet(entryAt(next, each).label));
    this.draft.change(next, stop);
  }

  #advance() {
    const left = this.#unlabelled();
    this.view.goTo(left.find((stop) => stop > this.view.at) ?? left[0] ?? OUTCOME);
  }

  #give(label) {
    const { at } = this.view;
    const before = this.#labelAt(at);
    const orphans = label === -1 ? [] : symptomsOf(this.draft.now, at);
    this.#change([[at, { label, cause: null }]]);
    if (label === -1) this.#marked = at;
    // Someone who is going over earlier labels expects the very next step.
    if (isSet(label) && isSet(before)) this.view.goTo(this.view.beside(1));
    else if (isSet(label)) this.#advance();
    return orphans.length > 0 ? `Still −1, but no longer caused by step ${at}: ${listOfSteps(orphans)}.` : "";
  }

  /** What accepting the rest would write. */
  #rest() {
    const { shown } = this.suggestions;
    const entryFor = (step) => (shown ? { label: shown.labelAt(step), cause: shown.causeAt(step) } : { label: 1 });
    return this.#unlabelled()
      .filter((stop) => stop !== OUTCOME)
      .map((step) => [step, entryFor(step)])
      .filter(([, { label }]) => isSet(label));
  }

  #acceptRest() {
    const rest = this.#rest();
    if (rest.length === 0) return this.suggestions.shown ? "No suggestion is left to accept." : "Every step has a label.";
    this.#change(rest);
    this.view.goTo(this.#unlabelled()[0] ?? OUTCOME);
    return `Labelled ${listOfSteps(rest.map(([step]) => step))} ${this.suggestions.shown ? `as ${this.suggestions.shown.judge} suggests` : "+1"}.`;
  }

  #offer() {
    const { label, cause } = entryAt(this.draft.now, this.view.at);
    const origin = label === -1 && !isSet(cause) ? this.view.at : this.#marked;
    return this.opened.locked ? null : carryOffer(this.opened, this.draft.now, origin);
  }

  async #carry(stepsOf) {
    const offer = this.#offer();
    if (!offer) return "Mark a step −1 first, then carry it to later steps.";
    const steps = await stepsOf(offer);
    if (!steps?.length) return steps ? "Move to the last step that builds on the error, then press t." : "";
    this.#change(
      steps.map((step) => [step, { label: -1, cause: offer.origin }]),
      offer.origin,
    );
    this.view.goTo(this.#unlabelled().find((stop) => stop === OUTCOME || stop > offer.origin) ?? this.view.at);
    return `Carried −1 to ${listOfSteps(steps)}.`;
  }

  async #writeNote() {
    const { at } = this.view;
    const note = await askForNote(`Note on ${at === OUTCOME ? "the run" : `step ${at}`}`, entryAt(this.draft.now, at).note);
    if (note !== undefined) this.draft.change(edited(this.draft.now, [[at, { note }]]), at);
    this.view.goTo(at);
  }

  #retrace(move, done, impossible) {
    const { finished } = this.draft.now;
    const stop = move();
    this.#marked = undefined;
    this.view.goTo(stop);
    if (finished && !this.#wasFinished) return `${done} The run is no longer finished.`;
    return stop === undefined ? impossible : done;
  }

  #finish(session) {
    const missing = this.#unlabelled();
    if (missing.length > 0) {
      this.view.goTo(missing[0]);
      return `${stopName(missing[0])} has no label yet.`;
    }
    this.draft.change({ ...this.draft.now, finished: true }, this.view.at);
    allSent().then(refreshProgress);
    return openNext(session, this.opened.id, () => this.draft.saved.finished);
  }

  #paint() {
    const { draft, suggestions } = this;
    const offer = this.#offer();
    // A mere move changes none of these, and need not look at every step.
    const sources = [draft.now, draft.saved, suggestions.shown, offer?.origin];
    if (sources.some((source, place) => source !== this.#painted[place])) {
      this.#paintSteps(offer);
      this.#paintButtons(offer);
    }
    this.#painted = sources;
    if (offer) reword(this.buttons.upTo, upToWords(offer, this.view.at));
    this.controls.show(this.view.at, this.#labelAt(this.view.at), this.opened.locked);
    this.buttons.clear.disabled = this.opened.locked || !isSet(this.#labelAt(this.view.at));
  }

  #paintSteps(offer) {
    const { draft, view, suggestions } = this;
    const proposed = new Set(offer?.proposed);
    const describe = (stop) => {
      const entry = entryAt(draft.now, stop);
      const saved = entryAt(draft.saved, stop);
      const unsaved = Object.keys(entry).some((field) => entry[field] !== saved[field]);
      const flag = `${unsaved ? "unsaved" : ""} ${proposed.has(stop) ? "offered" : ""}`;
      return { entry, unsaved, flag, mark: markOf(entry), words: labelWords(stop, entry), judge: suggestions.shown?.judge };
    };
    view.markQuotes(suggestions.shown?.judgement.findings);
    view.paint(describe, (stop, { entry, unsaved }) => [
      el(
        "p.given",
        {},
        labelChip(stop, entry),
        entry.note && el("q.note", {}, entry.note),
        unsaved && el("span.hint", {}, "not saved yet"),
      ),
      suggestions.shown?.noteFor(stop),
    ]);
  }

  #paintButtons(offer) {
    const { draft, controls, buttons, suggestions } = this;
    if (JSON.stringify(offer) !== this.offerShown)
      controls.offer(...(offer ? offerLine(offer, { confirm: this.keys.c, adjust: this.keys.C, all: buttons.upTo }) : []));
    this.offerShown = JSON.stringify(offer);
    const rest = this.#rest().length;
    reword(buttons.rest, `Accept the rest: ${counted(rest, "step")} as ${suggestions.shown ? "suggested" : "+1"}`);
    reword(buttons.finish, draft.saved.finished ? "Next run" : "Finish");
    buttons.rest.hidden = rest === 0;
    buttons.compare.hidden = !draft.saved.finished;
    buttons.undo.disabled = !draft.canUndo;
    buttons.redo.disabled = !draft.canRedo;
    buttons.note.disabled = this.opened.locked;
    buttons.finish.classList.toggle("primary", this.#unlabelled().length === 0);
  }
}
