// Labellers' differences side by side, and the final label for each.

import { counted, el } from "pages/dom.js";
import { get } from "./api.js";
import { askForNote, button, choose, once } from "./dialog.js";
import { differencesTable, editableSettlement, entryAt, isSet, labelChip, labelWords, markOf, OUTCOME, stopName } from "./labels.js";
import { allSent, Draft } from "./outbox.js";
import { openNextDispute, refreshProgress } from "./queue.js";
import { RunView } from "./run-view.js";

export async function settleView({ person }, id) {
  const [opened, { labellings, settlement }] = await Promise.all([get("run", { id, suggestions: 0 }), get("settlement", { id })]);
  return new SettleView(
    opened,
    labellings.filter(({ by }) => by !== "model"),
    settlement,
    person,
  );
}

const valueAt = (settlement, stop) => (stop === OUTCOME ? settlement?.outcome : settlement?.steps[stop]) ?? null;

class SettleView {
  constructor(opened, labellings, settlement, person) {
    const { id } = opened;
    Object.assign(this, { labellings, person, firstSeen: editableSettlement(settlement) });
    this.draft = new Draft("settlement", opened, settlement, editableSettlement, { isShared: true });
    const next = () =>
      openNextDispute(id)
        .catch((error) => error.message)
        .then((words) => words && this.controls.say(words));
    const actions = {
      x: () => this.#choose(null),
      w: () => this.#writeNote(),
      u: () => this.view.goTo(this.draft.undo()),
      U: () => this.view.goTo(this.draft.redo()),
      e: () => this.view.goTo(this.view.nextWhere((stop) => this.differences.includes(stop))),
      n: once(next),
      Enter: once(() => (this.#open().length > 0 ? this.view.goTo(this.#open()[0]) : next())),
    };
    this.undo = button("Undo", actions.u, { key: "u", kind: ".repeats" });
    this.redo = button("Redo", actions.U, { key: "U", kind: ".repeats" });
    this.clear = button("Clear", actions.x, { key: "x" });
    this.next = button("Next dispute", actions.Enter, { key: "Enter" });
    const nextDifference = button("Next difference", actions.e, { key: "e", kind: ".repeats" });
    const others = [nextDifference, this.clear, button("Note", actions.w, { key: "w" }), this.undo, this.redo, this.next];
    const give = (label) => this.#choose(label);
    this.summary = el("section.card.differences", { "aria-label": "Differences", tabindex: 0 });
    const tools = [button("Skip", actions.n, { key: "n" })];
    this.view = new RunView(opened, { mode: "settle", tools, above: this.summary, give, others, onMove: () => this.#paintControls() });
    this.differences = this.view.stops.filter((stop) => this.#given(stop).size > 1);
    this.controls = this.view.controls;
    this.element = this.view.element;
    this.keys = { ...this.view.keys, ...actions };
    this.draft.onChange = () => {
      this.#paint();
      allSent().then(refreshProgress);
    };
  }

  follow(step) {
    this.#paint();
    this.view.follow(step, this.#open()[0] ?? this.differences[0] ?? this.view.stops[0]);
  }

  #given = (stop) => new Set(this.labellings.map((labelling) => entryAt(labelling, stop).label).filter(isSet));

  #open = () => this.differences.filter((stop) => !isSet(valueAt(this.draft.now, stop)));

  /** Someone else's choice that came in with a merge may have appeared only an instant ago. */
  #newChoiceAt(stop) {
    const choice = valueAt(this.draft.document, stop);
    return choice?.settled_by !== this.person && choice?.label !== valueAt(this.firstSeen, stop) ? choice : null;
  }

  async #choose(label) {
    const { at } = this.view;
    const theirs = this.#newChoiceAt(at);
    if (theirs && theirs.label !== label) {
      const news = el("p", {}, `${stopName(at)}: ${theirs.settled_by} has just chosen `, labelChip(at, theirs));
      if ((await choose("Two versions", news, { saved: "Keep the saved version", mine: "Replace it with this tab's" })) === "saved") return;
    }
    const { now } = this.draft;
    const steps = Object.fromEntries(Object.entries({ ...now.steps, [at]: label }).filter(([, chosen]) => isSet(chosen)));
    this.draft.change(at === OUTCOME ? { ...now, outcome: label } : { ...now, steps }, at);
    const open = this.#open();
    if (isSet(label)) this.view.goTo(this.view.nextWhere((stop) => open.includes(stop)) ?? at);
  }

  async #writeNote() {
    const note = await askForNote("Note on the settlement", this.draft.now.note);
    if (note !== undefined) this.draft.change({ ...this.draft.now, note }, this.view.at);
    this.view.goTo(this.view.at);
  }

  #describe(stop) {
    const chosen = valueAt(this.draft.now, stop);
    const given = this.#given(stop);
    const label = chosen ?? (given.size === 1 ? [...given][0] : null);
    const unsaved = chosen !== valueAt(this.draft.saved, stop);
    const by = valueAt(this.draft.document, stop)?.settled_by;
    const source = unsaved ? "not saved yet" : by ? `chosen by ${by}` : "";
    const flag = `${unsaved ? "unsaved" : ""} ${isSet(label) ? "" : "disputed"}`;
    const compared = given.size > 1 || isSet(chosen);
    return { label, source, flag, compared, mark: markOf({ label }), words: isSet(label) ? labelWords(stop, { label }) : "In dispute" };
  }

  #final(stop, { label, source }) {
    return [isSet(label) ? labelChip(stop, { label }) : el("b.open", {}, "In dispute"), source && el("p.hint", {}, source)];
  }

  #opinion(labelling, stop) {
    const entry = entryAt(labelling, stop);
    const swayed = stop === OUTCOME ? labelling.outcome_suggested : labelling.steps[stop]?.suggested;
    return [labelChip(stop, entry), swayed && el("p.hint", {}, "after seeing suggestions"), entry.note && el("q.note", {}, entry.note)];
  }

  #sideBySide(stop, description) {
    const { labellings } = this;
    if (!description.compared && !labellings.some((labelling) => entryAt(labelling, stop).note)) {
      return el("p.given", {}, labelChip(stop, description), el("span.hint", {}, labellings.length > 1 ? "agreed" : ""));
    }
    const side = (name, content, kind = "") => el(`div.side${kind}`, {}, el("b", {}, name), content);
    const sides = labellings.map((labelling) => side(labelling.labeller, this.#opinion(labelling, stop)));
    return el("div.sides", {}, sides, side("Final", this.#final(stop, description), ".final"));
  }

  #table() {
    const row = (stop) => [
      el("a", { href: this.view.hrefFor(stop) }, stopName(stop)),
      ...this.labellings.map((labelling) => labelChip(stop, entryAt(labelling, stop))),
      this.#final(stop, this.#describe(stop)),
    ];
    return differencesTable([...this.labellings.map(({ labeller }) => labeller), "Final"], this.differences.map(row));
  }

  #paint() {
    this.view.paint(
      (stop) => this.#describe(stop),
      (stop, description) => this.#sideBySide(stop, description),
    );
    const { differences, labellings } = this;
    const alone = labellings.length < 2 ? "Nobody else has finished this run yet" : "The labellers agree on everything";
    const { note } = this.draft.now;
    const heading = el("h2", {}, differences.length > 0 ? counted(differences.length, "difference") : alone);
    this.summary.replaceChildren(heading, differences.length > 0 ? this.#table() : "", note && el("q.note", {}, note));
    this.#paintControls();
  }

  #paintControls() {
    const open = this.#open().length;
    const saved = this.differences.every((stop) => isSet(valueAt(this.draft.saved, stop)));
    this.controls.show(this.view.at, valueAt(this.draft.now, this.view.at));
    if (open > 0) this.controls.say(`Choose the final label. ${counted(open, "difference")} still open.`);
    else this.controls.say(this.differences.length === 0 ? "Nothing to settle." : saved ? "Settled." : "Saving the last choice…");
    this.undo.disabled = !this.draft.canUndo;
    this.redo.disabled = !this.draft.canRedo;
    this.clear.disabled = !isSet(valueAt(this.draft.now, this.view.at));
    this.next.disabled = open > 0;
    this.next.classList.toggle("primary", open === 0);
  }
}
