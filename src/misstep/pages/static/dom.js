// Builds elements. A string always becomes a text node, so log text can never be markup.

/** `el("a.button", {href}, "Back")`. Null, undefined and false attributes or children are left out. */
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

export const escapeRegExp = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** Gives `aria-current` to those of the elements that pass the test, and takes it from the rest. */
export function markCurrent(elements, test) {
  for (const element of elements) element.ariaCurrent = test(element) ? "true" : null;
}
