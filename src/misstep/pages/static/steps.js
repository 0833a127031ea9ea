// Labelled steps: a run as a strip of them, and what one judge says about each.

import { withCode, withHits, withoutTerminalCodes } from "pages/content.js";
import { counted, el } from "pages/dom.js";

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
export const markIcon = (mark, name) => el(`span.cell.${mark}`, name ? { role: "img", title: name } : { "aria-hidden": "true" });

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

/** `last` explains a sign that only one page uses. */
export function stripLegend(names, last) {
  const marks = Object.entries(names).map(([mark, name]) => el("li", {}, markIcon(mark), name));
  return el("ul.legend", {}, marks, last);
}

/**
 * @typedef {object} Judgement
 * @property {Step[]} steps
 * @property {Record<number, object>} findings By position, as in `verdicts.jsonl`.
 * @property {Record<string, string>} names What each mark is called.
 * @property {(category: string) => string} categoryTitle
 * @property {(position: number) => string} hrefFor
 * @property {RegExp | null} [search]
 */

const MOST_LINKS = 12;
const SIGNED_LABELS = [
  ["1", "+1"],
  ["0", "0"],
  ["-1", "−1"],
];

export const irreversibleTag = () => el("span.irreversible-tag", {}, "Irreversible");

export const unverifiedTag = () => el("span.unverified-tag", {}, "Unverified");

export const fixLine = (fix, search) => fix && el("p.fix", {}, el("b", {}, "Should have: "), withCode(fix, search));

export const droppedQuotes = (number) =>
  number > 0 && el("p.dropped", {}, `Dropped: ${counted(number, "quote")} of the judge's that the run does not hold.`);

/** The words that any of the findings quote from one message. Code fences are not drawn, so they part a quote. */
export const quotedFrom = (findings, position) =>
  Object.values(findings)
    .flatMap(({ evidence = [], policy = [] }) => evidence.concat(policy))
    .filter(({ message }) => message === position)
    .flatMap(({ text }) => text.split(/^```[^`\n]*$/m))
    // A call is quoted as its name and its arguments, which are drawn apart.
    .flatMap((text) => [text, text.replace(/^[\w.-]+ (?=\{)/, "")]);

/** @param {Step} step @param {Judgement} judgement */
export function findingNote({ position, mark, irreversible }, judgement) {
  const { findings, names, categoryTitle, search } = judgement;
  const { reason, category, cause, evidence = [], policy, fix, unverified, probabilities } = findings[position] ?? {};
  if (mark === "good" && !(reason || category || irreversible || probabilities)) return null;
  const symptoms = judgement.steps
    .filter((step) => step.mark === "symptom" && findings[step.position].cause === position)
    .map((step) => step.position);
  const head = el(
    "div.finding-head",
    {},
    el("b.label", {}, names[mark]),
    category && category !== "follows_error" && el("b", {}, withHits(categoryTitle(category), search)),
    irreversible && irreversibleTag(),
    unverified > 0 && unverifiedTag(),
    probabilities && probabilityList(probabilities),
  );
  return el(
    `div.finding.${mark}`,
    {},
    head,
    reason && el("p", {}, withCode(reason, search)),
    evidence.map((quote) => quotation(quote, position, judgement)),
    policy && quotation(policy, position, judgement, el("b", {}, "Policy: ")),
    droppedQuotes(unverified),
    fixLine(fix, search),
    mark === "symptom" && el("p.links", {}, "↑ Caused by ", stepLinks([cause], judgement)),
    symptoms.length > 0 && el("p.links", {}, "↓ Spoils ", stepLinks(symptoms, judgement)),
  );
}

function stepLinks(positions, { hrefFor }) {
  const links = positions
    .slice(0, MOST_LINKS)
    .map((position, place) => [place > 0 && ", ", el("a", { href: hrefFor(position) }, `step ${position}`)]);
  return [links, positions.length > MOST_LINKS && ` and ${positions.length - MOST_LINKS} more`];
}

export function quotation({ message, text }, position, { steps, hrefFor }, title = null) {
  const noun = steps.some((step) => step.position === message) ? "step" : "message";
  const source = message !== position && el("a", { href: hrefFor(message) }, `${noun} ${message}`);
  return el("blockquote", {}, title, el("q", {}, withoutTerminalCodes(text)), source);
}

function probabilityList(probabilities) {
  const shares = SIGNED_LABELS.filter(([key]) => key in probabilities).map(([key, label]) =>
    el("span", {}, `${label}: `, el("b", {}, `${Math.round(100 * probabilities[key])}%`)),
  );
  return el("span.probabilities", { title: "The judge's probability for each label" }, shares);
}
