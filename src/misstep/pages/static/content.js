// Log text for reading: JSON laid out, passages highlighted, and long text folded.

import { counted, el } from "pages/dom.js";

const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const JSON_KEY = /^( +"[^"\n]*")(?=: )/m;
const FENCED = /^```[^`\n]*\n([\s\S]*?)(?:\n```[ \t]*$\n?|$(?![\s\S]))/m;
// biome-ignore lint/suspicious/noControlCharactersInRegex: colours, cursor moves, titles and links
const TERMINAL_CODE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g;
const UNSEEN = /(?!\t)[\p{Cc}\p{Cs}]/gu;
const AROUND_A_MATCH = 80;
const DEEPEST_INDENT = 20;
const PREVIEW = { code: { lines: 12, characters: 900 }, prose: { lines: 16, characters: 1400 } };

export const withoutTerminalCodes = (text) => text.replace(TERMINAL_CODE, "");

/** Indented JSON, or null for other text. Token by token, as parsing would round long numbers. */
export function formatJson(text) {
  if (!/^\s*[{[]/.test(text)) return null;
  try {
    JSON.parse(text);
  } catch {
    return null;
  }
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, DEEPEST_INDENT))}`;
  const laidOut = text.match(JSON_TOKEN).map((token) => {
    if (token === "{" || token === "[") depth += 1;
    if (token === "}" || token === "]") depth -= 1;
    if (token === "{" || token === "[" || token === ",") return token + newLine();
    if (token === "}" || token === "]") return newLine() + token;
    if (token === ":") return ": ";
    if (!token.includes("\\")) return token;
    const value = withoutTerminalCodes(JSON.parse(token));
    const text = formatJson(value) ?? value;
    // A file or a script inside a string is unreadable until its lines are lines again.
    if (text.trim().includes("\n")) return `\n"${text}"`.replaceAll("\n", `${newLine()}  `);
    return `"${text.replace(UNSEEN, (character) => JSON.stringify(character).slice(1, -1))}"`;
  });
  return laidOut.join("");
}

/** The text as `textBlock` shows it, but for spaces that `passagePattern` ignores. Most text needs no work. */
export const searchable = (text) => withoutTerminalCodes((text.includes("\\") && formatJson(text)) || text);

const PUNCTUATION = /^[{}[\],:]$/;
const SPACE = String.raw`(?:\s|\\{1,4}[nrt])`;

/** A sign, or any of its escapes: JSON that is cut short, or stands amid other text, is shown as it is. */
function signPattern(sign) {
  const code = `u${sign.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const slashes = `"'/`.includes(sign) ? 7 : sign === "\\" ? 3 : 0;
  return `(?:\\\\{0,${slashes}}\\${code}|\\\\{1,4}${code})`;
}

function wordsPattern(words) {
  const gap = (place) => (PUNCTUATION.test(words[place - 1]) || PUNCTUATION.test(words[place]) ? `${SPACE}*` : `${SPACE}+`);
  return words.map((word, place) => (place ? gap(place) : "") + word.replace(/\W/g, signPattern)).join("");
}

/** Finds any of the passages, however JSON has changed their spaces and escapes. */
export function passagePattern(passages) {
  const unescaped = (passage) => passage.replace(/\\(?:u[\da-fA-F]{4}|["\\/nrt])/g, (escaped) => JSON.parse(`"${escaped}"`));
  const patterns = [...new Set(passages.flatMap((passage) => [passage, unescaped(passage)]))]
    .map((passage) =>
      withoutTerminalCodes(passage)
        .replace(/^…|…$/g, "")
        .slice(0, 500)
        .match(/[{}[\],:]|[^\s{}[\],:]+/g),
    )
    .filter(Boolean)
    // Of two that start together, the first listed is the one that matches.
    .sort((a, b) => b.length - a.length)
    .map(wordsPattern);
  return patterns.length ? new RegExp(`(${patterns.join("|")})`, "i") : null;
}

/** `highlight` and `search` come from `passagePattern`. Folding hides no match of either. */
export function textBlock(text, { code = false, fold = true, highlight = null, search = null } = {}) {
  const plain = withoutTerminalCodes(text);
  const json = formatJson(plain);
  const whole = json ?? plain.trim();
  const body = el(json || code ? "pre.text" : "div.text");
  const marked = (part) => withHits(part, search, (rest) => decorate(rest, highlight, json));
  const paint = (shown) => (json || code ? marked(shown) : withFences(shown, marked));
  const draw = (parts) => body.replaceChildren(el("span", {}, parts));
  const head = fold ? previewOf(whole, json || code ? PREVIEW.code : PREVIEW.prose) : whole;
  const spans = spansToShow(whole, head.length, [highlight, search]);
  if (spans[0].end >= whole.length) {
    draw(paint(whole));
    return body;
  }

  const lines = whole.split("\n").length;
  const size = lines > 16 || json ? counted(lines, "line") : counted(whole.length, "character");
  const preview = () => spans.map(({ start, end }) => [start > 0 && el("span.gap", {}, "⋯"), paint(whole.slice(start, end))]);
  const button = el("button.unfold", { type: "button" });
  const block = el(spans[0].end > head.length || spans.length > 1 ? "div.with-matches" : "div", {}, body, button);
  const setFolded = (folded) => {
    draw(folded ? preview() : paint(whole));
    block.classList.toggle("folded", folded);
    button.ariaExpanded = String(!folded);
    button.textContent = folded ? `Show all ${size}` : "Fold";
  };
  button.addEventListener("click", () => {
    const folding = !block.classList.contains("folded");
    const beganOffScreen = block.getBoundingClientRect().top < 0;
    setFolded(folding);
    if (folding) button.scrollIntoView({ block: beganOffScreen ? "center" : "nearest" });
  });
  setFolded(true);
  return block;
}

/** The head of a text, and the line round each match. They are in order, and do not overlap. */
function spansToShow(text, headLength, patterns) {
  const matches = patterns.filter(Boolean).flatMap((pattern) => [...text.matchAll(new RegExp(pattern, "gi"))]);
  const spans = [{ start: 0, end: headLength }];
  for (const { index, 0: match } of matches.sort((a, b) => a.index - b.index)) {
    const after = index + match.length;
    const lineBefore = text
      .slice(Math.max(index - AROUND_A_MATCH, 0), index)
      .split("\n")
      .at(-1);
    const [lineAfter] = text.slice(after, after + AROUND_A_MATCH).split("\n");
    const [start, end, last] = [index - lineBefore.length, after + lineAfter.length, spans.at(-1)];
    if (start > last.end + 1) spans.push({ start, end });
    else last.end = Math.max(last.end, end);
  }
  return spans;
}

/** Marks what a search finds. `between` draws the rest. */
export const withHits = (text, search, between = (part) => part) =>
  search ? wrapMatches(text, search, "mark.hit", between) : between(text);

/** A judge's words, with what it put in backticks shown as code. */
export const withCode = (text = "", search = null) =>
  withoutTerminalCodes(text)
    .split(/`([^`\n]+)`/)
    .map((part, place) => (place % 2 ? el("code.quoted", {}, withHits(part, search)) : withHits(part, search)));

/** Closed until it is asked for, and only then drawn. */
export function aside(title, draw, { open = false } = {}) {
  if (open) return el("details.aside", { open: "" }, el("summary", {}, title), draw());
  const details = el("details.aside", {}, el("summary", {}, title));
  details.addEventListener("toggle", () => details.append(draw()), { once: true });
  return details;
}

function previewOf(text, { lines, characters }) {
  const head = text.slice(0, characters).split("\n", lines).join("\n");
  const hidden = text.slice(head.length);
  const worthFolding = hidden.length > 300 || hidden.split("\n").length > 4;
  return worthFolding ? head : text;
}

const withFences = (text, marked) =>
  text.split(FENCED).map((part, place) => (place % 2 ? el("code.fenced", {}, marked(part)) : marked(part)));

function decorate(text, highlight, isJson) {
  const plain = (part) => (isJson ? wrapMatches(part, JSON_KEY, "span.json-key") : part);
  return highlight ? wrapMatches(text, highlight, "mark", plain) : plain(text);
}

// Splitting on a pattern with one group leaves the matches at the odd places.
function wrapMatches(text, pattern, selector, between = (part) => part) {
  return text.split(pattern).map((part, place) => (place % 2 ? el(selector, {}, part) : between(part)));
}
