// The report's search: which runs mention some words, and each place in the open run that does.

import { passagePattern, searchable } from "pages/content.js";
import { el, formatNumber, markCurrent } from "pages/dom.js";
import { changeView, sideOfScreen } from "pages/router.js";
import { unpack } from "pages/runs.js";
import { isPrompt } from "pages/transcript.js";

let searchableTexts;

/** Maps each run that mentions the query to the first message that does, or else to null. */
export async function searchRuns(query, runs, categoryTitle) {
  const { texts, transcripts } = await unpack("transcripts");
  searchableTexts ??= texts.map(searchable);
  const pattern = passagePattern([query]) ?? /(?:)/;
  const found = searchableTexts.map((text) => pattern.test(text));
  const mentions = (text) => typeof text === "string" && [text, text.replaceAll("`", "")].some((form) => pattern.test(searchable(form)));
  const shared = sharedPrompts(transcripts, texts);
  const inMessage = ({ text, reasoning, calls = [] }, position) =>
    (found[text] && !(position === 0 && shared.has(text))) ||
    found[reasoning] ||
    calls.some((call) => found[call.arguments] || pattern.test(call.name));
  const inFinding = ({ reason, category, fix }) => mentions(reason) || mentions(fix) || mentions(categoryTitle(category));

  const hits = new Map();
  for (const run of runs) {
    const { conversation, findings, facts, error, finalReason } = transcripts[run.place];
    const position = conversation.messages.findIndex(inMessage);
    const aboutRun = [run.id, run.name, error, finalReason, ...Object.values(facts)];
    if (position >= 0) hits.set(run, position);
    else if (aboutRun.some(mentions) || Object.values(findings).some(inFinding)) hits.set(run, null);
  }
  return hits;
}

/** The system prompts that open several runs. A match in one would single out none of them. */
function sharedPrompts(transcripts, texts) {
  const [seen, shared] = [new Set(), new Set()];
  for (const { conversation } of transcripts) {
    const { role, text } = conversation.messages[0] ?? {};
    if (isPrompt(role, texts[text])) (seen.has(text) ? shared : seen).add(text);
  }
  return shared;
}

/** Adds a search box to a run's bar, which counts the hits marked in `transcript` and goes through them. */
export function addFinder(bar, transcript, query = "") {
  const box = el("input", { type: "search", placeholder: "Search this run", "aria-label": "Search this run" });
  const count = el("span.hint", { role: "status" });
  const hits = () => [...transcript.querySelectorAll("mark.hit")];
  // A number, since folding draws the marks again.
  let current = -1;
  let arriving = true;

  function choose(place) {
    const all = hits();
    current = place;
    markCurrent(all, (hit) => hit === all[place]);
    const total = `${formatNumber(all.length)} ${all.length === 1 ? "match" : "matches"}`;
    count.textContent = query && (place < 0 ? total : `${formatNumber(place + 1)} of ${total}`);
    return all[place];
  }

  function move(offset) {
    const all = hits();
    if (!all.length) return;
    for (const hit of all) hit.closest("details")?.setAttribute("open", "");
    const fromScreen = () =>
      offset > 0
        ? Math.max(
            all.findIndex((hit) => sideOfScreen(hit) >= 0),
            0,
          )
        : all.findLastIndex((hit) => sideOfScreen(hit) <= 0);
    const place = all[current] && sideOfScreen(all[current]) === 0 ? current + offset : fromScreen();
    choose((place + all.length) % all.length).scrollIntoView({ block: "center" });
  }

  const button = (words, sign, action) => {
    const made = el("button.button", { type: "button", title: words, "aria-label": words }, sign);
    made.addEventListener("click", action);
    return made;
  };
  const arrows = [button("Previous match", "↑", () => move(-1)), button("Next match", "↓", () => move(1))];
  const finder = el("div.finder", { role: "search", hidden: !query && "" }, box, count, arrows);
  const open = () => {
    finder.hidden = false;
    box.select();
  };

  box.value = query.replace(/\s/g, " ");
  box.addEventListener("keydown", async (event) => {
    const { key, shiftKey } = event;
    if (key === "Escape") bar.querySelector("h1").focus();
    if (key !== "Enter") return;
    event.preventDefault();
    if (box.value === query.replace(/\s/g, " ")) return move(shiftKey ? -1 : 1);
    const q = box.value;
    box.value = query;
    await changeView({ q, step: null });
    // The run is drawn afresh. With the focus on its own button, Enter goes on through the matches.
    const next = document.querySelector(".finder > :last-child");
    next.focus();
    next.click();
  });
  bar.querySelector(".place").after(button("Find in this run", "Find", open));
  bar.append(finder);

  return {
    keys: { "/": open, f: () => move(1), F: () => move(-1) },
    // The run opens at a message, which may be far taller than the screen.
    onArrival() {
      const hit = choose(hits().indexOf(transcript.querySelector("[data-position][aria-current] mark.hit")));
      if (arriving && hit && sideOfScreen(hit)) hit.scrollIntoView({ block: "center" });
      arriving = false;
    },
  };
}
