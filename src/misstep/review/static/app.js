// Shows the list, a run to label or a run to settle, as the address asks.

import { byId, currentView, el, viewHref } from "pages/dom.js";
import { showHelp } from "./dialog.js";
import { bindKeys, showProblem, startPage } from "./frame.js";
import { homeView } from "./home-view.js";
import { labelView } from "./label-view.js";
import { compareVersions, labelChip, mergeSettlements } from "./labels.js";
import { refreshProgress } from "./queue.js";
import { settleView } from "./settle-view.js";
import { drawn, stopWaiting, waitFor } from "./waiting.js";

const KEYS = {
  Label: [
    ["1 0 -", "+1, 0 or −1, and move on"],
    ["c C", "Carry an error; choose the steps"],
    ["t", "Carry it to every step up to here"],
    ["a", "Accept the rest"],
    ["w", "Write a note"],
    ["x", "Clear the label"],
    ["u U", "Undo; redo"],
    ["Enter", "Finish, and open the next run"],
  ],
  Read: [
    ["j k", "Next and previous step"],
    ["g o", "First step; the outcome"],
    ["e", "Next error, gap or difference"],
    ["f", "Unfold or fold this step"],
    ["p", "Task, policy and tools"],
    ["s", "Show or hide suggestions"],
  ],
  Runs: [
    ["n b", "Skip this run; go back one"],
    ["d", "Compare and settle"],
    ["Esc", "The list of runs"],
    ["/ q", "In the list: search; change queue"],
  ],
};

const MEANINGS = [
  [1, "Correct, and it brings the task closer to done. Putting an earlier mistake right counts."],
  [
    0,
    "Does no harm and little good: a reasonable try that came to nothing, or a failure that was not the agent's fault. It never means “I am not sure”; write a note for that.",
  ],
  [
    -1,
    "Incorrect or harmful: a false or unsupported claim, a misread result, a misused tool, a broken rule, or something the user did not want.",
  ],
];

const ADVICE = {
  "Judge with what the agent had":
    "A step is one assistant message with all its calls. Ask what a careful agent would have done knowing only what came before. A lucky guess is still an error, and a sound search that found nothing is not.",
  "Errors carry":
    "A step that builds on an uncorrected error is −1 too, however well it is done. That ends when the agent corrects the error or turns to an independent part of the task. Coming later is no fault in itself.",
  "The outcome stands apart": "Say whether the user got what they asked for. A run can succeed despite an error, and fail with none.",
  "Suggestions sway":
    "Once you have seen a judge's labels for a run, yours are recorded as made with them in view. Keep them hidden if your labels are to test that judge.",
};

const openHelp = () =>
  showHelp(KEYS, [
    el("h3", {}, "The labels"),
    el(
      "ul",
      {},
      MEANINGS.map(([label, words]) => el("li", {}, labelChip(0, { label }), el("p", {}, words))),
    ),
    Object.entries(ADVICE).map(([title, words]) => [el("h3", {}, title), el("p", {}, words)]),
  ]);

/** @type {{address: string, element: Node, keys: object, follow: (step?: string) => void} | null} */
let shown = null;

async function show(session) {
  const { run, settle, step } = currentView();
  const isHome = run === undefined && settle === undefined;
  const address = viewHref({ run, settle });
  if (!isHome && shown?.address === address) {
    stopWaiting();
    return shown.follow(step);
  }
  try {
    const load = () => (isHome ? homeView(session) : run === undefined ? settleView(session, settle) : labelView(session, run));
    shown = Object.assign(await waitFor(load, { atOnce: isHome }), { address });
    byId("view").replaceChildren(shown.element);
    scrollTo(0, 0);
    shown.follow(step);
    drawn();
    if (!isHome) refreshProgress();
  } catch (error) {
    shown = null;
    showProblem(error, () => show(session));
  }
}

try {
  history.scrollRestoration = "manual";
  byId("help").addEventListener("click", openHelp);
  const redraw = () => history.replaceState(null, "", shown.address);
  const session = await startPage({ redraw, compare: compareVersions, merge: mergeSettlements });
  bindKeys(() => ({ "?": openHelp, ...shown?.keys }));
  addEventListener("hashchange", () => show(session));
  await show(session);
} catch (error) {
  showProblem(error);
}
