// Offers to carry an error to the steps that depend on it. Nothing is written until the person agrees.

import { counted, el, keyHints } from "pages/dom.js";
import { button, reword, showDialog } from "./dialog.js";
import { entryAt, isSet, labelChip, listOfSteps, OUTCOME } from "./labels.js";

/** The offer for a step, or null where it is no error or no later step is left to mark. */
export function carryOffer({ steps, dependents }, labelling, origin) {
  const labelOf = (step) => entryAt(labelling, step).label;
  if (!steps.includes(origin) || labelOf(origin) !== -1) return null;
  const later = steps.filter((step) => step > origin && labelOf(step) !== -1);
  const proposed = (dependents[origin] ?? []).filter((step) => labelOf(step) !== -1);
  return later.length > 0 ? { origin, later, proposed, labelled: later.filter((step) => isSet(labelOf(step))) } : null;
}

/** Every later step as far as `stop`, for dependence that the text does not show. */
export const upTo = ({ later }, stop) => later.filter((step) => stop === OUTCOME || step <= stop);

export function upToWords(offer, stop) {
  const where = stop === OUTCOME ? "to the end" : stop > offer.origin ? `up to step ${stop}` : "up to a later step";
  const replaced = upTo({ later: offer.labelled }, stop).length;
  return `Carry ${where}${replaced > 0 ? `, replacing ${counted(replaced, "label")}` : ""}`;
}

export function offerLine({ origin, proposed, labelled }, { confirm, adjust, all }) {
  if (proposed.length === 0) {
    return [el("span", {}, `Do later steps build on step ${origin}?`), all, button("Choose steps", adjust, { key: "c" })];
  }
  const replaced = proposed.filter((step) => labelled.includes(step)).length;
  const warning = replaced > 0 ? ` This replaces ${counted(replaced, "label")} of yours.` : "";
  return [
    el("span", {}, `Carry −1 from step ${origin} to `, el("b", {}, listOfSteps(proposed)), `?${warning}`),
    button("Carry", confirm, { key: "c", kind: ".primary" }),
    all,
    button("Choose steps", adjust, { key: "C" }),
  ];
}

/** Resolves to the chosen steps, or to undefined. */
export function chooseSteps({ origin, later, proposed }, messages, labelling) {
  const fill = (close) => {
    const boxes = later.map((step) => Object.assign(el("input", { type: "checkbox" }), { checked: proposed.includes(step) }));
    const chosen = () => later.filter((_, place) => boxes[place].checked);
    const confirm = button("", () => close(chosen()), { key: "Enter", kind: ".primary" });
    const recount = () => reword(confirm, `Mark ${counted(chosen().length, "step")} −1`);
    const tickUpTo = (last) => {
      for (const [place, box] of boxes.entries()) box.checked = place <= last;
      recount();
    };
    const row = (step, place) => {
      const entry = entryAt(labelling, step);
      const label = el("label", {}, boxes[place], el("b", {}, `Step ${step}`), el("span.gist", {}, gistOf(messages[step])));
      return el(
        "li",
        {},
        label,
        isSet(entry.label) && labelChip(step, entry),
        button("Up to here", () => tickUpTo(place), { tabindex: -1 }),
      );
    };
    const list = el("ul.carry-list", {}, later.map(row));
    list.addEventListener("change", recount);
    list.addEventListener("keydown", (event) => {
      const place = boxes.indexOf(event.target.closest("li").querySelector("input"));
      const move = (distance) => () => boxes[place + distance]?.focus();
      const keys = {
        j: move(1),
        k: move(-1),
        ArrowDown: move(1),
        ArrowUp: move(-1),
        t: () => tickUpTo(place),
        Enter: () => confirm.click(),
      };
      if (!keys[event.key] || event.ctrlKey || event.metaKey) return;
      event.preventDefault();
      keys[event.key]();
    });
    boxes[0].autofocus = true;
    recount();
    return [
      el("p", {}, "Tick the steps that build on the error. Stop before the step that corrects it."),
      list,
      keyHints([
        ["j", "down"],
        ["k", "up"],
        ["Space", "tick"],
        ["t", "all up to here"],
      ]),
      el("div.actions", {}, button("Cancel", close, { key: "Esc" }), confirm),
    ];
  };
  return showDialog(`Carry −1 from step ${origin}`, fill, ".carry");
}

const gistOf = ({ text, calls }) => (calls.map((call) => `${call.name} ${call.arguments}`).join(", ") || text).slice(0, 160);
