// Tables that sort by the heading that the address names. A leading "-" puts the largest first.

import { currentView, el } from "pages/dom.js";
import { changeView } from "pages/router.js";

const titleOf = (heading) => heading.textContent.trim();

/** The figure that a cell begins with, or else NaN. */
const figureIn = (text) => Number.parseFloat(text.replaceAll(",", "").replace("−", "-"));

/** Makes buttons of a table's headings, and returns what sorts it. Ties keep the order that they were written in. */
export function sortableTable(table) {
  const headings = [...table.tHead.querySelectorAll("th:not(.rank)")].filter(titleOf);
  const bodies = [...table.tBodies].map((body) => [body, [...body.rows]]);
  const holdsNames = (heading) => heading.matches(".name, .words");

  for (const heading of headings) {
    const title = titleOf(heading);
    const [first, second] = holdsNames(heading) ? [title, `-${title}`] : [`-${title}`, title];
    const button = el("button.sort", { type: "button" }, [...heading.childNodes]);
    heading.append(button);
    heading.addEventListener("click", () => changeView({ sort: currentView().sort === first ? second : first }, { replace: true }));
  }

  function comparing(heading, direction) {
    const text = (row) => row.cells[heading.cellIndex]?.textContent.trim() ?? "";
    const byName = (a, b) => direction * a.localeCompare(b, "en", { numeric: true });
    const byFigure = (a, b) => Number.isNaN(a) - Number.isNaN(b) || direction * (a - b);
    // Published figures were measured elsewhere, so they stay apart.
    const apart = (row) => row.classList.contains("published");
    return (a, b) =>
      apart(a) - apart(b) || (holdsNames(heading) ? byName(text(a), text(b)) : byFigure(figureIn(text(a)), figureIn(text(b))));
  }

  let sorted = "";
  return (sort = "") => {
    if (sort === sorted) return;
    sorted = sort;
    const descending = sort.startsWith("-");
    const chosen = headings.find((heading) => titleOf(heading) === sort.replace(/^-/, ""));
    for (const heading of headings) heading.ariaSort = heading === chosen ? (descending ? "descending" : "ascending") : null;
    for (const [body, rows] of bodies) body.append(...(chosen ? rows.toSorted(comparing(chosen, descending ? -1 : 1)) : rows));
  };
}
