// A list of runs, drawn some rows at a time.

import { viewHref } from "./address.js";
import { byId, el } from "./dom.js";

const rowQueue = { undrawn: [], atATime: 0 };

byId("more").addEventListener("click", () => drawMoreRows()[0].querySelector("a").focus());

/** `rows` are functions that each draw one. */
export function fillList(rows, { atATime, whenEmpty }) {
  Object.assign(rowQueue, { undrawn: rows, atATime });
  byId("list").replaceChildren(rows.length ? "" : el("li.empty", {}, whenEmpty));
  drawMoreRows();
}

export function focusRow(offset) {
  const links = () => [...byId("list").querySelectorAll(".run-link")];
  const next = Math.max(links().indexOf(document.activeElement) + offset, 0);
  if (next === links().length) drawMoreRows();
  links()[next]?.focus();
}

/** Names a filter, and links to the view without it. */
export const filterTag = (words, viewWithout) =>
  el("a.tag", { href: viewHref(viewWithout), title: "Remove this filter" }, `${words} ×`);

function drawMoreRows() {
  const rows = rowQueue.undrawn.splice(0, rowQueue.atATime).map((draw) => draw());
  byId("list").append(...rows);
  byId("more").hidden = rowQueue.undrawn.length === 0;
  return rows;
}
