// Which runs the report's address asks for, and in what order.

import { allRuns, searchRuns } from "./report-data.js";

/** @typedef {Partial<Record<"show" | "origin" | "bin" | "q" | "sort" | "run" | "step", string>>} View */

const SHOW = new Map([
  ["irreversible", (run) => run.irreversible],
  ["lucky", (run) => run.logOutcome === 1 && run.state === "errors"],
  ["unexplained", (run) => run.logOutcome === -1 && run.state === "clean"],
]);

const WORST_FIRST = ["errors", "unscored", "partial", "clean"];
const severity = (run) => (run.irreversible ? -1 : WORST_FIRST.indexOf(run.state));

const SORT_KEYS = new Map([
  ["input", (run) => run.place],
  ["earliest", (run) => run.firstError ?? Number.MAX_SAFE_INTEGER],
  ["longest", (run) => -run.steps.length],
  ["doubt", (run) => -(run.doubt ?? 0)],
]);

/** The runs that pass a view's filters, in its order, and where its search found each. @param {View} view */
export async function selectRuns(view) {
  const { show, origin, bin, q, sort } = view;
  const hits = q ? await searchRuns(q) : null;
  const isShown = SHOW.get(show) ?? ((run) => run.state === show);
  const sortKey = SORT_KEYS.get(sort) ?? severity;
  const runs = allRuns.filter(
    (run) =>
      (!show || isShown(run)) &&
      (!origin || run.kinds.includes(Number(origin))) &&
      (!bin || run.bin === Number(bin)) &&
      (!hits || hits.has(run)),
  );
  return { runs: runs.sort((a, b) => sortKey(a) - sortKey(b)), hits };
}
