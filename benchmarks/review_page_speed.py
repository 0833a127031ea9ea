"""How soon the review page answers a key, in a run of 500 steps joined from real ones.

MISSTEP_TEST_DATA=path/to/data python -m benchmarks.review_page_speed
"""

import os
import statistics
import sys
import tempfile
import time
from itertools import chain, islice
from pathlib import Path

from misstep.readers import Reading
from tests.browser import chromium, watched_page
from tests.review.serving import serving
from tests.support import write_jsonl

STEPS = 500
PRESSES = 40
# From the moment that the browser got the key until the frame that shows its effect is drawn.
TIME_EACH_KEY = """() => addEventListener("keydown", ({timeStamp}) => {
    window.painted = new Promise(done =>
        requestAnimationFrame(() => setTimeout(() => done(performance.now() - timeStamp))));
}, true)"""


def long_run(data):
    runs = Reading([Path(data, "tau2-runs", "airline_gpt41.json.gz")])
    messages = list(islice(chain.from_iterable(run.to_dict()["messages"] for run in runs), 2000))
    steps = [place for place, message in enumerate(messages) if message["role"] == "assistant"]
    return {"record_id": "long", "messages": messages[: steps[STEPS]]}


def main():
    data = os.environ.get("MISSTEP_TEST_DATA")
    if not data:
        sys.exit("set MISSTEP_TEST_DATA to the folder of public data sets (see CONTRIBUTING.md)")
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        write_jsonl(Path(scratch, "runs.jsonl"), [long_run(data)])
        with serving(scratch) as server, watched_page(browser, home=server.url) as page:
            page.goto(server.url)
            page.get_by_label("Your name").fill("benchmark")
            page.keyboard.press("Enter")
            page.wait_for_selector(".runs a")
            page.evaluate(TIME_EACH_KEY)
            devtools = page.context.new_cdp_session(page)
            devtools.send("Performance.enable", {"timeDomain": "threadTicks"})

            def cpu_ms():
                metrics = devtools.send("Performance.getMetrics")["metrics"]
                return 1000 * next(m["value"] for m in metrics if m["name"] == "TaskDuration")

            start, cpu = time.perf_counter(), cpu_ms()
            page.keyboard.press("Enter")
            page.wait_for_selector(".run-view [aria-current]")
            elapsed = 1000 * (time.perf_counter() - start)
            print(f"Opens in {elapsed:.0f} ms, with {cpu_ms() - cpu:.0f} ms of the page's CPU\n")
            print("| Keys | Key to paint, median | 95th percentile | Page's CPU a key |")
            print("|---|--:|--:|--:|")
            trials = {
                "Move": "j" * PRESSES,
                "Label": "10-1" * (PRESSES // 4),
                "Accept the rest, undo": "au" * 5,
                "Policy and tools": "p" * 10,
            }
            for name, keys in trials.items():
                times, cpu = [], cpu_ms()
                for key in keys:
                    page.keyboard.press(key)
                    times.append(page.evaluate("painted"))
                slow = statistics.quantiles(times, n=20, method="inclusive")[-1]
                figures = (statistics.median(times), slow, (cpu_ms() - cpu) / len(keys))
                print(f"| {name} |", *(f"{figure:.0f} ms |" for figure in figures))


if __name__ == "__main__":
    main()
