// Judges' labels and reasons. They are fetched only when asked for, as the server records that they were seen.

import { withCode } from "pages/content.js";
import { el, viewHref } from "pages/dom.js";
import { findingNote, MARKS } from "pages/steps.js";
import { get } from "./api.js";
import { button } from "./dialog.js";
import { isSet, labelChip, markOf, OUTCOME } from "./labels.js";
import { allSent } from "./outbox.js";
import { inTab } from "./storage.js";

const SEEN = "From now on, your labels on this run are recorded as made after seeing suggestions.";

const choiceKey = ({ id, person }) => `suggestions:${id}:${person}`;

export const wantsSuggestions = (session) => session.judges.length > 0 && inTab.read(choiceKey(session)) === true;

/** Shows or hides suggestions. The choice lasts as long as the tab, and a new tab starts hidden. */
export class SuggestionSwitch {
  /** @type {Suggestions | null} */
  shown = null;

  constructor(session, opened, onChange) {
    Object.assign(this, { session, opened, onChange });
    this.button = button("Suggestions", () => this.toggle(), { key: "s" });
    this.judges = el(
      "select",
      { "aria-label": "Judge" },
      session.judges.map((name) => el("option", { value: name }, name)),
    );
    if (session.judges.includes(inTab.read("judge"))) this.judges.value = inTab.read("judge");
    this.judges.addEventListener("change", () => {
      inTab.write("judge", this.judges.value);
      this.judges.blur();
      this.#show(this.shown.verdicts);
      onChange(this.shown.gap);
    });
    this.elements = session.judges.length > 0 && [this.button, this.judges];
    this.#show(opened.suggestions);
  }

  async toggle() {
    if (!this.elements) return this.onChange("No judge has graded these runs.");
    try {
      // Labels that were given blind must arrive before the server hears that suggestions were seen.
      if (!this.shown) {
        this.onChange("Suggestions follow once your labels are saved.");
        await allSent();
      }
      this.#show(this.shown ? null : ((await get("run", { id: this.opened.id, suggestions: 1 })).suggestions ?? {}));
    } catch (error) {
      return this.onChange(error.message);
    }
    inTab.write(choiceKey(this.session), this.shown !== null);
    this.onChange(this.shown ? this.shown.gap || SEEN : "");
  }

  #show(verdicts) {
    const { id, steps } = this.opened;
    const context = { steps, categories: this.session.categories, hrefFor: (step) => viewHref({ run: id, step }) };
    this.shown = verdicts ? new Suggestions(verdicts, this.judges.value, context) : null;
    this.button.ariaPressed = String(this.shown !== null);
    this.judges.hidden = !this.shown || this.session.judges.length < 2;
  }
}

const asTitle = (category) => category.replaceAll("_", " ").replace(/^./, (letter) => letter.toUpperCase());

class Suggestions {
  /** `verdicts` is by judge. The reasons shown, and the labels that can be accepted, are `judge`'s. */
  constructor(verdicts, judge, { steps, hrefFor, categories = {} }) {
    this.verdicts = verdicts;
    this.judge = Object.hasOwn(verdicts, judge) ? judge : Object.keys(verdicts)[0];
    this.verdict = verdicts[this.judge] ?? {};
    const findings = this.verdict.steps ?? {};
    const marked = (position) => {
      const { cause, irreversible } = findings[position] ?? {};
      return { position, irreversible, mark: markOf({ label: this.labelAt(position), cause }) };
    };
    const categoryTitle = (category) => (Object.hasOwn(categories, category) ? categories[category] : asTitle(category));
    this.judgement = { steps: steps.map(marked), findings, names: MARKS, categoryTitle, hrefFor };
  }

  labelAt(stop, verdict = this.verdict) {
    return (stop === OUTCOME ? verdict.final_label : verdict.step_labels?.[stop]) ?? null;
  }

  causeAt(step) {
    return this.judgement.findings[step]?.cause ?? null;
  }

  /** Why there is nothing to show, if so. */
  get gap() {
    if (this.judge === undefined) return "No judge has graded this run.";
    return this.verdict.status === "unscored" ? `${this.judge} left this run unscored: ${this.verdict.error}` : "";
  }

  noteFor(stop) {
    const label = this.labelAt(stop);
    const others = Object.entries(this.verdicts)
      .map(([name, verdict]) => [name, this.labelAt(stop, verdict)])
      .filter(([name, given]) => name !== this.judge && isSet(given))
      .map(([name, given]) => el("span", {}, `${name}: `, labelChip(stop, { label: given })));
    if (!isSet(label) && others.length === 0) return null;
    const step = this.judgement.steps.find(({ position }) => position === stop);
    const reason = stop === OUTCOME && this.verdict.final_reason;
    const finding = (step && findingNote(step, this.judgement)) || [labelChip(stop, { label }), reason && el("p", {}, withCode(reason))];
    return el(
      "div.suggestion",
      {},
      el("p.hint", {}, `${this.judge} suggests`),
      finding,
      others.length > 0 && el("p.other-judges", {}, others),
    );
  }
}
