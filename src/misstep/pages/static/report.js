// The report's entry point: what each view needs, and what draws it.

import { allRuns, loadTranscript } from "./report-data.js";
import { drawList, listKeys, setUpList } from "./report-list.js";
import { drawRun } from "./report-run.js";
import { selectRuns } from "./report-view.js";
import { showView, startRouter } from "./router.js";

const report = {
  async load(view) {
    const run = allRuns.find(({ id }) => id === view.run);
    const [selection, transcript] = await Promise.all([selectRuns(view), run && loadTranscript(run)]);
    return { run, selection, transcript };
  },
  drawOverview: (view, { selection }) => drawList(view, selection),
  drawRun: (view, { run, transcript, selection }) => drawRun(run, transcript, view, selection.runs),
  overviewKeys: listKeys,
};

setUpList(() => showView(report));
startRouter(report);
