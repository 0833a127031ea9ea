// What every page does: switch between light and dark, and answer single keys.

import { byId } from "./dom.js";

byId("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const preferred = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? preferred) === "dark" ? "light" : "dark";
});

/** `currentKeys()` gives the actions by key. Typing in a field is left alone. */
export function listenForKeys(currentKeys) {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.target.closest("input, select, textarea")) return;
    const action = currentKeys()[event.key];
    if (!action) return;
    event.preventDefault();
    action(event);
  });
}
