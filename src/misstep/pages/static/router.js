// Shows the overview or one run, as the address asks.

import { currentView, viewHref } from "./address.js";
import { byId, el } from "./dom.js";
import { goToPosition } from "./run-frame.js";
import { listenForKeys } from "./shell.js";

/**
 * @typedef {object} Site
 * @property {(view: object) => Promise<{run?: object}>} load All that the view needs.
 * @property {(view: object, loaded: object) => void} drawOverview
 * @property {(view: object, loaded: object) => object} drawRun Returns the run's keys.
 * @property {object} overviewKeys
 */

// Each half keeps what it last drew, so that a way back finds its folds and its place unchanged.
const overviewPage = { address: null, scroll: null, focus: null };
const runPage = { address: null, keys: {} };

/** @param {Site} site */
export function startRouter(site) {
  const show = () => showView(site);
  history.scrollRestoration = "manual";
  listenForKeys(() => (byId("run").hidden ? site.overviewKeys : runPage.keys));
  addEventListener("hashchange", show);
  // A link to where the address already points fires no event, yet the reader may have scrolled away.
  byId("run").addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && show());
  return show();
}

/** @param {Site} site */
export async function showView(site) {
  const { hash } = location;
  const view = currentView();
  const loaded = await site.load(view);
  if (hash !== location.hash) return;
  if (view.run === undefined) showOverview(site, view, loaded);
  else showRun(site, view, loaded);
}

function showOverview(site, view, loaded) {
  const returning = byId("overview").hidden;
  byId("overview").hidden = false;
  byId("run").hidden = true;
  if (overviewPage.address !== viewHref(view)) site.drawOverview(view, loaded);
  overviewPage.address = viewHref(view);
  if (returning) {
    overviewPage.focus?.focus({ preventScroll: true });
    // A reader who came straight to a run has no place to go back to but the list.
    if (overviewPage.scroll === null) byId("runs").scrollIntoView();
    else scrollTo(0, overviewPage.scroll);
  }
}

function showRun(site, view, loaded) {
  const leaving = !byId("overview").hidden && overviewPage.address !== null;
  if (leaving) Object.assign(overviewPage, { scroll: scrollY, focus: document.activeElement });
  byId("overview").hidden = true;
  byId("run").hidden = false;
  if (!loaded.run) {
    Object.assign(runPage, { address: null, keys: {} });
    const back = el("a", { href: "#" }, "See all runs");
    byId("run").replaceChildren(el("p.empty", {}, `This page holds no run called “${view.run}”. `, back));
    return;
  }
  const address = viewHref({ ...view, step: null });
  if (runPage.address !== address) runPage.keys = site.drawRun(view, loaded);
  runPage.address = address;
  goToPosition(Number(view.step));
}
