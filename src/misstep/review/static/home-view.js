// The first page: progress, the choice of queue, and every run.

import { counted, currentView, el, formatNumber, viewHref } from "pages/dom.js";
import { get } from "./api.js";
import { button } from "./dialog.js";
import { chooseQueue, chosenQueue, openNext, openNextDispute, percent, QUEUES, refreshProgress } from "./queue.js";

const PAGE = 50;
const LOADING_PAUSE_MS = 1000;
const STATES = { all: "All runs", todo: "To do", started: "Started", finished: "Finished", disputed: "In dispute", settled: "Settled" };

export async function homeView(session) {
  const status = el("p.home-status", { role: "status" });
  const go = (open) => () =>
    open()
      .catch((error) => error.message)
      .then((words = "") => (status.textContent = words));
  const [start, settle] = [go(() => openNext(session)), go(() => openNextDispute())];
  const figures = el("div.figures");
  const queues = el("fieldset.queues");
  const list = runList();
  const refresh = async () => {
    Object.assign(session, await get("session").then(({ judges, queues, loading }) => ({ judges, queues, loading })));
    const [progress] = await Promise.all([refreshProgress(), list.load()]);
    if (progress) figures.replaceChildren(...progressFigures(progress, session, settle));
    queues.replaceChildren(el("legend", {}, "Queue"), ...Object.keys(QUEUES).map((queue) => queueChoice(queue, session)));
    if (session.loading) setTimeout(() => element.isConnected && refresh().catch(() => {}), LOADING_PAUSE_MS);
  };
  const begin = el("div.begin", {}, queues, button("Label the next run", start, { key: "Enter", kind: ".primary" }), status);
  const element = el("div.home", {}, el("section.card.overview", { "aria-label": "Progress" }, figures, begin), list.element);
  await refresh();
  const nextQueue = () => {
    const choices = [...queues.querySelectorAll("input:enabled")];
    choices[(choices.findIndex(({ checked }) => checked) + 1) % choices.length].click();
  };
  queues.addEventListener("keydown", ({ key }) => key === "Enter" && start());
  const keys = { Enter: start, n: start, d: settle, q: nextQueue, ...list.keys };
  return { element, keys, follow: () => scrollTo(0, 0) };
}

function progressFigures({ finished, total, disputes, judge }, { loading }, settle) {
  const agreement = judge?.steps > 0 && [
    el(
      "p",
      {},
      el("b", {}, judge.name),
      " agrees with you on ",
      el("b", {}, percent(judge.step_agreement)),
      ` of ${counted(judge.steps, "step")}, `,
      "and on the first error in ",
      el("b", {}, percent(judge.first_error_agreement)),
      ` of ${counted(judge.runs, "run")}.`,
    ),
  ];
  const parts = [
    el("h1", {}, `${formatNumber(finished)} of ${counted(total, "run")} finished`),
    el("progress", { max: Math.max(total, 1), value: finished, "aria-label": "Runs finished" }),
    loading && el("p.hint", {}, "More runs are still being read."),
    agreement,
    disputes > 0 && el("p", {}, button(`Settle ${counted(disputes, "run")} in dispute`, settle, { key: "d" })),
  ];
  return parts.flat().filter(Boolean);
}

function queueChoice(queue, session) {
  const [name, purpose] = QUEUES[queue];
  const usable = session.queues.includes(queue);
  const lack = queue === "doubt" ? "Needs a judge that gives probabilities." : "Needs two judges that differ: add one with --verdicts.";
  const need = session.loading ? "Waits until every run is read." : lack;
  const choice = Object.assign(el("input", { type: "radio", name: "queue" }), {
    checked: queue === chosenQueue(session),
    disabled: !usable,
  });
  choice.addEventListener("change", () => chooseQueue(queue));
  return el("label", {}, choice, el("span", {}, el("b", {}, name), el("span.hint", {}, usable ? purpose : need)));
}

function runList() {
  const { q = "", state = "all" } = currentView();
  const search = el("input", { type: "search", value: q, placeholder: "Search ids and tasks", "aria-label": "Search" });
  const filter = el(
    "select",
    { "aria-label": "Show" },
    Object.entries(STATES).map(([value, words]) => el("option", { value }, words)),
  );
  filter.value = Object.hasOwn(STATES, state) ? state : "all";
  const heading = el("h2", { "aria-live": "polite" });
  const rows = el("ul.card.runs");
  const more = button("Show more", () => reload(rows.children.length), { kind: ".more" });
  let latest;

  async function load(offset = 0) {
    const asked = get("runs", { state: filter.value, q: search.value, offset, limit: PAGE });
    latest = asked;
    const { total, runs } = await asked;
    if (asked !== latest) return;
    if (offset === 0) rows.replaceChildren();
    rows.append(...runs.map(runRow));
    heading.textContent = counted(total, "run");
    rows.hidden = total === 0;
    more.hidden = rows.children.length >= total;
  }
  const reload = (offset) => load(offset).catch((error) => (heading.textContent = error.message));
  const narrow = () => {
    history.replaceState(null, "", viewHref({ q: search.value, state: filter.value === "all" ? null : filter.value }));
    reload(0);
  };
  const move = (distance) => {
    const links = [...rows.querySelectorAll("a")];
    links[Math.max(0, links.indexOf(document.activeElement) + distance)]?.focus();
  };
  search.addEventListener("input", narrow);
  filter.addEventListener("change", narrow);
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter") return;
    event.preventDefault();
    event.stopPropagation();
    latest.then(
      () => move(1),
      () => {},
    );
  });
  const element = el("section", { "aria-label": "Runs" }, el("div.list-tools", {}, heading, search, filter), rows, more);
  return { element, load, keys: { "/": () => search.focus(), j: () => move(1), k: () => move(-1) } };
}

function runRow({ id, name, title, steps, state }) {
  const href = viewHref(state === "disputed" || state === "settled" ? { settle: id } : { run: id });
  const parts = [
    el("b", { title: id }, name),
    el("span.task", {}, title),
    el("span.hint", {}, counted(steps, "step")),
    el(`span.tag.${state}`, {}, STATES[state]),
  ];
  return el("li", {}, el("a", { href }, parts));
}
