// What every script needs: elements, the view in the address, and single keys.

/**
 * `el("a.button", {href}, "Back")`. Null, undefined and false attributes or children are left out.
 * A string always becomes a text node, so log text can never be markup.
 */
export function el(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (isPresent(value)) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) {
    if (isPresent(child)) element.append(child);
  }
  return element;
}

const isPresent = (value) => value !== null && value !== undefined && value !== false;

export const byId = (id) => document.getElementById(id);

export const formatNumber = (number) => number.toLocaleString("en-GB");

export const counted = (number, noun) => `${formatNumber(number)} ${noun}${number === 1 ? "" : "s"}`;

/** Gives `aria-current` to those of the elements that pass the test, and takes it from the rest. */
export function markCurrent(elements, test) {
  for (const element of elements) element.ariaCurrent = test(element) ? "true" : null;
}

// What is on show lives in the address, so every filter, run and step has a link.
export const parseView = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));

export const currentView = () => parseView(location.hash);

/** The address of a view. Empty parts are left out. */
export function viewHref(view) {
  const parts = Object.entries(view).filter(([, value]) => (value ?? "") !== "");
  return `#${new URLSearchParams(parts)}`;
}

/** `currentKeys(event)` gives the actions by key. Typing in a field is left alone. */
export function listenForKeys(currentKeys) {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.closest("input, select, textarea")) return;
    const action = currentKeys(event)[event.key];
    if (!action) return;
    event.preventDefault();
    action(event);
  });
}

/** `hints` holds keys and what they do, such as `["j k", "move"]`. */
export function keyHints(hints) {
  const hint = ([keys, words]) =>
    el(
      "span",
      {},
      keys.split(" ").map((key) => [el("kbd", {}, key), " "]),
      words,
    );
  return el("p.keys", {}, hints.map(hint));
}
