// An open run, for labelling or settling: its strip, transcript and controls, and a cursor on one stop.

import { aside, formatJson, passagePattern, textBlock } from "pages/content.js";
import { byId, el, viewHref } from "pages/dom.js";
import { MARKS, quotedFrom, stepStrip } from "pages/steps.js";
import { transcriptView } from "pages/transcript.js";
import { button, once, reword } from "./dialog.js";
import { LABELS, labelWords, OUTCOME, stopName } from "./labels.js";
import { DOUBLE_PRESS_MS } from "./waiting.js";

// Browsers rate-limit changes of address, and a held key would reach the limit.
const ADDRESS_PAUSE_MS = 100;
const BATCH = 12;

export class RunView {
  #parts = new Map();
  #addressTimer;
  #measured = [];
  #draw;
  #findings;

  /**
   * @param {{id: string, run: object, steps: number[]}} opened
   * @param {{mode: "run" | "settle", tools: Node[], above?: Node, give: (label: number) => void, others: Node[], onMove: () => void}} options
   */
  constructor({ id, run, steps }, { mode, tools, above, give, others, onMove }) {
    this.controls = new Controls({ give, move: (distance) => this.goTo(this.beside(distance)), others });
    Object.assign(this, { onMove, stops: [...steps, OUTCOME], hrefFor: (step) => viewHref({ [mode]: id, step }) });
    const { hrefFor } = this;
    const slots = new Map(this.stops.map((stop) => [stop, el("div.slot")]));
    const plain = { hrefFor, names: MARKS, markFor: () => "unlabelled", highlightFor: () => null };
    const { children } = transcriptView(run.messages, { ...plain, notesFor: (stop) => slots.get(stop) });
    this.#draw = (highlightFor) => [...transcriptView(run.messages, { ...plain, highlightFor, notesFor: () => null }).children];
    this.turns = [...children, outcomeTurn(hrefFor(OUTCOME), slots.get(OUTCOME))];
    this.transcript = el("div.transcript", {}, inBatches(this.turns));
    const strip = stepStrip(
      this.stops.map((position) => ({ position, mark: "unlabelled" })),
      { hrefFor, large: true },
    );
    this.stops.forEach((stop, place) => {
      const body = slots.get(stop).parentElement;
      this.#parts.set(stop, { slot: slots.get(stop), body, turn: body.parentElement, cell: strip.children[place] });
      body.addEventListener("click", ({ target }) => target.closest("a") || this.goTo(stop, { scroll: false }));
    });

    this.reference = referencePanel(run);
    this.referenceButton = button(["Policy", el("span.wide-only", {}, " and tools")], () => this.toggleReference(), {
      key: "p",
      "aria-expanded": "false",
    });
    const heading = el("h1", { title: id }, mode === "settle" && el("span.tag", {}, "Settling"), run.name);
    const back = el("a.button", { href: "#", "aria-label": "All runs" }, "←");
    this.bar = el(
      "div.run-view-bar",
      {},
      el(
        "div.run-view-head",
        {},
        back,
        heading,
        el("p.task", { title: run.title }, run.title),
        el("div.run-view-tools", {}, this.referenceButton, tools),
      ),
      strip,
    );
    const columns = el(
      "div.run-view-columns",
      {},
      el("div.run-view-main", {}, above, el("h2.unseen", {}, "Transcript"), this.transcript),
      this.reference,
    );
    this.element = el("div.run-view", {}, this.bar, columns, this.controls.element);
  }

  /**
   * Redraws the stops whose description has changed.
   * @param {(stop) => {mark: string, words: string, flag?: string}} describe Plain data.
   * @param {(stop, description) => Node[]} draw
   */
  paint(describe, draw) {
    for (const [stop, part] of this.#parts) {
      const description = describe(stop);
      const signature = JSON.stringify(description);
      if (signature === part.signature) continue;
      const { mark, words, flag = "" } = description;
      part.signature = signature;
      part.turn.className = `turn assistant ${mark} ${flag}`;
      part.cell.className = `cell ${mark} ${flag}`;
      part.cell.title = `${stopName(stop)}: ${words}`;
      part.slot.replaceChildren(...el("div", {}, draw(stop, description)).childNodes);
    }
  }

  /** Highlights what a judge's findings quote, or nothing. Only the turns that change are drawn again. */
  markQuotes(findings) {
    if (findings === this.#findings) return;
    this.#findings = findings;
    this.#draw((position) => passagePattern(quotedFrom(findings ?? {}, position))).forEach((fresh, place) => {
      const body = this.turns[place].lastElementChild;
      if (![fresh, body].some((each) => each.querySelector("mark"))) return;
      body.replaceChildren(...body.querySelectorAll(":scope > .slot"), ...fresh.lastElementChild.children);
    });
  }

  goTo(stop, { scroll = true } = {}) {
    const part = this.#parts.get(stop);
    if (!part) return;
    const left = this.#parts.get(this.at);
    if (left) left.body.ariaCurrent = left.cell.ariaCurrent = null;
    part.body.ariaCurrent = part.cell.ariaCurrent = "true";
    const isJump = ![this.beside(-1), this.beside(1)].includes(stop) || !left;
    this.at = stop;
    this.onMove();
    this.#updateAddress();
    if (!scroll) return;
    part.body.focus({ preventScroll: true });
    part.cell.parentElement.scrollTop = part.cell.offsetTop - part.cell.parentElement.clientHeight / 2;
    this.#bringIntoView(part.turn);
    // After a long jump, the turns nearby take their true height only once they are drawn.
    if (isJump) requestAnimationFrame(() => setTimeout(() => this.at === stop && this.#bringIntoView(part.turn)));
  }

  /** Goes to the step in an address, or else to `fallback`. */
  follow(step, fallback) {
    const stop = step === OUTCOME ? step : Number(step);
    if (this.#parts.has(stop)) return this.goTo(stop);
    // A judge's evidence can link to any message.
    const message = Number.isInteger(stop) && this.transcript.querySelector(`[data-position="${stop}"]`);
    if (this.at === undefined || !message) this.goTo(fallback);
    if (message) message.scrollIntoView({ block: "center" });
  }

  beside(distance) {
    return this.stops[this.stops.indexOf(this.at) + distance];
  }

  /** The next stop that passes the test, going round from the last to the first. */
  nextWhere(test) {
    const place = this.stops.indexOf(this.at) + 1;
    return [...this.stops.slice(place), ...this.stops.slice(0, place)].find(test);
  }

  toggleReference() {
    this.reference.hidden = !this.reference.hidden;
    this.referenceButton.ariaExpanded = String(!this.reference.hidden);
    this.reference.style.setProperty("--covered", `${this.bar.getBoundingClientRect().bottom}px`);
    this.reference.style.setProperty("--controls", `${this.controls.element.offsetHeight}px`);
    this.goTo(this.at);
  }

  /** Opens all that is folded in this step and in what led up to it, or else folds it again. */
  toggleFolds() {
    const turns = this.#withLeadUp(this.#parts.get(this.at).turn).filter((turn) => !turn.matches(".system"));
    const within = (selector) => turns.flatMap((each) => [...each.querySelectorAll(selector)]);
    const closed = within(".folded > .unfold, details:not([open]) > summary");
    for (const opener of closed.length ? closed : within(".unfold, summary")) opener.click();
    this.goTo(this.at);
  }

  get keys() {
    const move = (distance) => () => this.goTo(this.beside(distance));
    return {
      ...this.controls.keys,
      j: move(1),
      k: move(-1),
      ArrowRight: move(1),
      ArrowLeft: move(-1),
      g: () => this.goTo(this.stops[0]),
      o: () => this.goTo(OUTCOME),
      f: () => this.toggleFolds(),
      p: () => this.toggleReference(),
      Escape: () => (this.reference.hidden ? location.assign("#") : this.toggleReference()),
    };
  }

  /** A step's turn, after all that came since the step before it. */
  #withLeadUp(turn) {
    const previous = this.#parts.get(this.beside(-1))?.turn;
    return this.turns.slice(this.turns.indexOf(previous) + 1, this.turns.indexOf(turn) + 1);
  }

  #updateAddress() {
    const { hash } = location;
    clearTimeout(this.#addressTimer);
    const update = () => this.element.isConnected && location.hash === hash && history.replaceState(null, "", this.hrefFor(this.at));
    this.#addressTimer = setTimeout(update, ADDRESS_PAUSE_MS);
  }

  /** A step is judged by what led up to it, so that is shown too, as far as there is room. */
  #bringIntoView(turn) {
    const turns = this.#withLeadUp(turn);
    const batches = turns.map(({ parentElement }) => parentElement);
    for (const batch of [...this.#measured, ...batches]) batch.classList.toggle("measured", batches.includes(batch));
    this.#measured = batches;
    const leadUp = this.at === this.stops[0] ? byId("view") : turns[0];
    const ceiling = this.bar.getBoundingClientRect().bottom + 8;
    const floor = this.controls.element.getBoundingClientRect().top - 8;
    const { top, bottom } = turn.getBoundingClientRect();
    const room = floor - ceiling;
    const start = Math.max(leadUp.getBoundingClientRect().top, top - Math.max(room - (bottom - top), room / 2));
    if (start < ceiling || bottom > floor) scrollBy(0, start - ceiling);
  }
}

// The browser lays out and paints only the batches near the window, so a long run stays quick.
function inBatches(turns) {
  const batch = (_, place) => el("ol.batch", {}, turns.slice(place * BATCH, (place + 1) * BATCH));
  return Array.from({ length: Math.ceil(turns.length / BATCH) }, batch);
}

function outcomeTurn(href, slot) {
  const question = el("p", {}, "The run ends here. Did the agent do what it was asked?");
  const body = el("div.turn-body", { "data-position": OUTCOME, tabindex: -1 }, slot, question);
  return el("li.turn", {}, el("div.speaker", {}, el("a", { href }, "Outcome")), body);
}

/** The controls at the foot of the run. Each does what its key does. */
class Controls {
  #labels;
  #place = el("b.controls-place");
  #line = el("div.controls-line", { role: "status" });
  #offer = el("div.controls-offer", { role: "status" });

  /** @param {{give: (label: number) => void, move: (distance: number) => void, others: Node[]}} options */
  constructor({ give, move, others }) {
    this.#labels = LABELS.map(({ label, mark, keys }) => button("", () => give(label), { key: keys[0], kind: `.give.${mark}` }));
    const arrow = (sign, words, distance) =>
      button(sign, () => move(distance), { kind: ".arrow.repeats", "aria-label": words, title: words });
    const labels = el("div.controls-labels", {}, arrow("↑", "Previous step", -1), arrow("↓", "Next step", 1), this.#place, this.#labels);
    const controls = el("div.controls-row", {}, labels, el("div.controls-others", {}, others));
    this.element = el("section.controls", { "aria-label": "Labelling controls" }, this.#offer, this.#line, controls);
    this.element.addEventListener("click", (event) => this.#restAfter(event), true);
    this.keys = Object.fromEntries(LABELS.flatMap(({ label, keys }) => keys.map((key) => [key, once(() => give(label))])));
  }

  /** A press brings another step, or another button, under the finger. So the controls rest for a moment. */
  #restAfter(event) {
    const { element } = this;
    if (element.ariaDisabled) return event.stopPropagation();
    if (!event.target.closest("button:not(.repeats)")) return;
    element.ariaDisabled = "true";
    setTimeout(() => (element.ariaDisabled = null), DOUBLE_PRESS_MS);
  }

  show(stop, given, disabled = false) {
    this.#place.textContent = stopName(stop);
    LABELS.forEach(({ label }, place) => {
      Object.assign(this.#labels[place], { ariaPressed: String(label === given), disabled });
      reword(this.#labels[place], labelWords(stop, { label }));
    });
  }

  say(words = "") {
    if (this.#line.textContent !== words) this.#line.textContent = words;
  }

  offer(...nodes) {
    this.#offer.replaceChildren(...nodes);
  }
}

/** The task, the policy and the tools, to keep open beside any step. */
function referencePanel({ messages, tools }) {
  const task = messages.find(({ role }) => role === "user");
  const prompts = new Set(messages.filter(({ role }) => role === "system").map(({ text }) => text));
  const policies = [...prompts].map((text) => textBlock(text, { fold: false }));
  const section = (title, parts) => el("section", {}, el("h2", {}, title), parts.length ? parts : el("p.hint", {}, "None in the log"));
  return el(
    "aside.card.reference",
    { hidden: "", tabindex: 0, "aria-label": "Task, tools and policy" },
    section("Task", task ? [textBlock(task.text)] : []),
    section("Tools", JSON.parse(tools ?? "[]").map(toolDefinition)),
    section("Policy", policies),
  );
}

function toolDefinition({ name, description, parameters }) {
  const schema = () => el("pre.text", {}, formatJson(JSON.stringify(parameters ?? {})));
  return aside(el("code", {}, name), () => el("div", {}, textBlock(description ?? "", { fold: false }), schema()));
}
