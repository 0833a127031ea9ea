// A run as a row of steps.

import { el } from "./dom.js";

/** @typedef {{position: number, mark: keyof MARKS, irreversible: boolean}} Step */

export const MARKS = {
  good: "+1 Good",
  neutral: "0 Neutral",
  origin: "−1 Error",
  symptom: "−1 Follows an error",
  unlabelled: "Unlabelled",
};

export const isError = ({ mark }) => mark === "origin" || mark === "symptom";

/** Pass a `name` where no words stand beside the icon. */
export const markIcon = (mark, name) =>
  el(`span.cell.${mark}`, name ? { role: "img", title: name } : { "aria-hidden": "true" });

/**
 * @param {Step[]} steps
 * @param {{hrefFor: (position: number) => string, names?: typeof MARKS, large?: boolean}} options
 */
export function stepStrip(steps, { hrefFor, names = MARKS, large = false }) {
  const cells = steps.map(({ position, mark, irreversible }) => {
    const title = `Step ${position}: ${names[mark]}${irreversible ? ", irreversible" : ""}`;
    // A tab stop for every step would bury the rest of the page; j and k reach them instead.
    const link = { href: hrefFor(position), title, tabindex: -1, "data-step": position };
    return el(`a.cell.${mark}${irreversible ? ".irreversible" : ""}`, link);
  });
  const strip = el("div.strip", { role: "group", "aria-label": "Steps" }, cells);
  strip.classList.toggle("large", large);
  strip.style.setProperty("--steps", steps.length);
  return strip;
}

export function stripLegend(names = MARKS) {
  const marks = Object.entries(names).map(([mark, name]) => el("li", {}, markIcon(mark), name));
  return el("ul.legend", {}, marks, el("li.irreversible-tag", {}, "Irreversible"));
}
