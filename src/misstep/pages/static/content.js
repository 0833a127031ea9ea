// Log text for reading: JSON laid out, passages highlighted, and long text folded.

import { counted, el } from "pages/dom.js";

const JSON_TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|[^\s"{}[\],:]+/g;
const JSON_KEY = /^( +"[^"\n]*")(?=: )/m;
const FENCED = /^```[^`\n]*\n([\s\S]*?)(?:\n```[ \t]*$\n?|$(?![\s\S]))/m;
const DEEPEST_INDENT = 20;
const PREVIEW = { code: { lines: 12, characters: 900 }, prose: { lines: 16, characters: 1400 } };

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
    // A file or a script inside a string is unreadable until its lines are lines again.
    if (token.includes("\\n") && JSON.parse(token).trim().includes("\n")) {
      return `\n"${JSON.parse(token)}"`.replaceAll("\n", `${newLine()}  `);
    }
    return token.includes("\\u") ? JSON.stringify(JSON.parse(token)) : token;
  });
  return laidOut.join("");
}

const escapeRegExp = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** Finds any of the passages, however JSON's layout has changed their spaces and escapes. */
export function passagePattern(passages) {
  const unescaped = (passage) => passage.replace(/\\[nrt]/g, " ").replace(/\\(["\\])/g, "$1");
  const patterns = [...new Set(passages.flatMap((passage) => [passage, unescaped(passage)]))]
    .map((passage) =>
      passage
        .replace(/^…|…$/g, "")
        .slice(0, 500)
        .match(/[{}[\],:]|[^\s{}[\],:]+/g),
    )
    .filter(Boolean)
    .map((words) => words.map(escapeRegExp).join("\\s*"));
  return patterns.length ? new RegExp(`(${patterns.join("|")})`, "i") : null;
}

/** `highlight` comes from `passagePattern`. */
export function textBlock(text, { code = false, fold = true, highlight = null } = {}) {
  const json = formatJson(text);
  const whole = json ?? text.trim();
  const body = el(json || code ? "pre.text" : "div.text");
  const marked = (part) => decorate(part, highlight, json);
  const paint = (shown) => (json || code ? marked(shown) : withFences(shown, marked));
  const draw = (shown) => body.replaceChildren(el("span", {}, paint(shown)));
  const preview = previewOf(whole, json || code ? PREVIEW.code : PREVIEW.prose);
  if (!fold || preview === whole) {
    draw(whole);
    return body;
  }

  const lines = whole.split("\n").length;
  const size = lines > 16 || json ? counted(lines, "line") : counted(whole.length, "character");
  const hidesMatch = highlight?.test(whole) && !highlight.test(preview);
  const button = el("button.unfold", { type: "button" });
  const block = el(hidesMatch ? "div.hides-match" : "div", {}, body, button);
  const setFolded = (folded) => {
    draw(folded ? preview : whole);
    block.classList.toggle("folded", folded);
    button.ariaExpanded = String(!folded);
    button.textContent = folded ? `Show all ${size}${hidesMatch ? ", with a match" : ""}` : "Fold";
  };
  button.addEventListener("click", () => setFolded(!block.classList.contains("folded")));
  setFolded(true);
  return block;
}

/** A judge's words, with what it put in backticks shown as code. */
export const withCode = (text = "") => wrapMatches(text, /`([^`\n]+)`/, "code.quoted");

/** Closed until it is asked for, and only then drawn. */
export function aside(title, draw) {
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
