"""How fast a local model answers APTBench, beside a loop of `generate` and lm-evaluation-harness.

python -m benchmarks.probe_speed --data path/to/aptbench
"""

import argparse
import asyncio
import logging
import os
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import wraps
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

from misstep.core.concurrency import work_through
from misstep.models.local import Checkpoint, libraries
from misstep.models.meter import Meter
from misstep.probes.completion import Prompt, load_completer
from misstep.probes.completion.base import common_length, prompt_budget, without_middle
from misstep.probes.loading import load_questions

ACTION, CHOICE = "env_setup/action", "env_setup/error"
HARNESS_STOPS = {"command": "\n", "choice": ")"}
# Long prompts fill the cores by themselves, so batching those only costs memory.
HARNESS_BATCH_SIZES = {ACTION: (1, 8), CHOICE: (1,)}
TIE = 1e-3
"""Two logits this close can change places when sums are made in another order."""
WARM_UP = "One, two,"


class Race:
    """Every way gets the same text, already shortened, and is timed with its model loaded."""

    def __init__(self, name):
        self.name = name
        self.checkpoint = Checkpoint(name, device="cpu")
        self.model = self.checkpoint.model(dtype="float32")
        self.tokenizer = self.checkpoint.tokenizer()
        self.generate(WARM_UP, 2)

    def fitted(self, question):
        whole = self.tokenizer(question.text).input_ids
        # A few tokens are spare, as the text around the cut may be split anew.
        kept = without_middle(whole, prompt_budget(self.checkpoint.window, question.max_tokens + 8))
        return question if kept == whole else replace(question, text=self.tokenizer.decode(kept))

    def describe(self, questions):
        rows = sorted(self.tokenizer([question.text for question in questions]).input_ids)
        total = sum(map(len, rows))
        repeated = sum(map(common_length, pairwise(rows)))
        print(
            f"{questions[0].task}: {len(rows):,} questions of {total / len(rows):,.0f} tokens on "
            f"average, {repeated / total:.0%} of which repeat an earlier prompt's start"
        )

    def generate(self, text, most):
        inputs = self.tokenizer(text, return_tensors="pt")
        output = self.model.generate(
            **inputs,
            max_new_tokens=most,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return output.sequences[0, inputs.input_ids.shape[1] :], output.logits

    def decode(self, tokens):
        return self.tokenizer.decode(tokens, skip_special_tokens=True)

    def loop(self, questions):
        start = time.perf_counter()
        outputs = [self.generate(question.text, question.max_tokens) for question in questions]
        return time.perf_counter() - start, outputs

    async def ours(self, questions):
        completer = load_completer(
            f"hf:{self.name}", Meter(), device="cpu", dtype="float32", cache=False
        )
        await completer.complete(Prompt(WARM_UP), 2, lambda _: False)
        texts = {}

        async def ask(question):
            prompt = Prompt(question.text, question.shared)
            reply = await completer.complete(prompt, question.max_tokens, question.rule.decided)
            texts[question.id] = reply.text

        with stopwatches(self.model) as spent:
            start = time.perf_counter()
            await work_through(questions, ask, completer.concurrency)
            seconds = time.perf_counter() - start
        await completer.close()
        return seconds, [texts[question.id] for question in questions], spent

    def harness(self, questions, batch_size):
        from lm_eval.api.instance import Instance
        from lm_eval.models.huggingface import HFLM

        logging.getLogger("lm_eval").setLevel(logging.ERROR)
        model = HFLM(self.model, tokenizer=self.checkpoint.tokenizer(), batch_size=batch_size)
        stop = HARNESS_STOPS[questions[0].kind]
        settings = {"until": [stop], "max_gen_toks": questions[0].max_tokens, "do_sample": False}
        requests = [Instance("generate_until", {}, (each.text, settings), 0) for each in questions]
        start = time.perf_counter()
        texts = model.generate_until(requests, disable_tqdm=True)
        return time.perf_counter() - start, [text + stop for text in texts]

    def margin(self, ours, tokens, logits):
        """The lead of the loop's token where our text departs from it. None if it never does."""
        if self.decode(tokens).startswith(ours):
            return None
        starts = (self.decode(tokens[: end + 1]).rstrip("\ufffd") for end in range(len(tokens)))
        step = next((i for i, start in enumerate(starts) if not ours.startswith(start)), -1)
        first, second = logits[step][0].topk(2).values.tolist()
        return first - second


@contextmanager
def stopwatches(model):
    """Seconds spent inside each of a few functions."""
    from torch.nn import functional

    from misstep.probes.completion import attention

    spent = Counter()

    def timed(function, name):
        @wraps(function)
        def call(*arguments, **keywords):
            start = time.perf_counter()
            result = function(*arguments, **keywords)
            spent[name] += time.perf_counter() - start
            return result

        return call

    watched = [
        (functional, "linear"),
        (attention, "scaled_dot_product_attention"),
        (attention, "_cpu_kernel"),
        (attention.Packing, "attend"),
        (type(model), "forward"),
    ]
    with ExitStack() as patches:
        for owner, name in watched:
            patches.enter_context(patch.object(owner, name, timed(getattr(owner, name), name)))
        yield spent


def show_shares(seconds, spent):
    linear = spent["linear"]
    attention = spent["scaled_dot_product_attention"] + spent["_cpu_kernel"]
    other = spent["forward"] - linear - spent["attend"]
    print(
        f"  the model's arithmetic is {(linear + attention + other) / seconds:.1%} of our time: "
        f"linear layers {linear / seconds:.1%}, attention {attention / seconds:.1%}, "
        f"its other layers {other / seconds:.1%}"
    )


def show_time(name, seconds, count, loop_each):
    each = seconds / count
    print(f"  {name:<22}{seconds:7.1f} s {each:7.3f} s each {loop_each / each:6.2f}x the loop")


def answers(questions, texts):
    return [each.rule.extract(text) for each, text in zip(questions, texts, strict=True)]


def agreeing(ours, theirs):
    return f"{sum(a == b for a, b in zip(ours, theirs, strict=True))} of {len(ours)}"


def compare(race, task, questions, with_harness):
    """Print one task's figures. Returns the loop's seconds for a question, and the true misses."""
    count = len(questions)
    race.describe(questions)
    loop_seconds, outputs = race.loop(questions)
    loop_each = loop_seconds / count
    expected = answers(questions, [race.decode(tokens) for tokens, _ in outputs])
    show_time("loop of generate", loop_seconds, count, loop_each)
    seconds, texts, spent = asyncio.run(race.ours(questions))
    show_time("misstep", seconds, count, loop_each)
    for size in HARNESS_BATCH_SIZES[task] if with_harness else ():
        their_seconds, their_texts = race.harness(questions, size)
        show_time(f"harness, batches of {size}", their_seconds, count, loop_each)
        same = agreeing(answers(questions, their_texts), expected)
        print(
            f"    misstep is {their_seconds / seconds:.2f}x as fast; {same} answers as the loop's"
        )
    show_shares(seconds, spent)
    print(f"  {agreeing(answers(questions, texts), expected)} of our answers are the loop's")
    misses = 0
    for question, text, output in zip(questions, texts, outputs, strict=True):
        if (margin := race.margin(text, *output)) is not None:
            misses += margin > TIE
            print(f"  {question.id} departs from the loop where two logits differ by {margin:.2g}")
    return loop_each, misses


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="APTBench, if not where `misstep data` put it")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--action", type=int, default=24, help=f"questions from {ACTION}")
    parser.add_argument("--choice", type=int, default=2, help=f"questions from {CHOICE}")
    parser.add_argument("--whole", action="store_true", help=f"also time us on all of {ACTION}")
    options = parser.parse_args()

    libraries()[0].set_num_threads(options.threads)
    race = Race(options.model)
    if not (with_harness := bool(find_spec("lm_eval"))):
        print("lm-evaluation-harness is skipped: install lm_eval, and put it on PYTHONPATH")

    def sample(task, limit):
        return list(map(race.fitted, load_questions(options.data, [task]).limited(limit)))

    misses = 0
    for task, limit in ((ACTION, options.action), (CHOICE, options.choice)):
        if not limit:
            continue
        loop_each, missed = compare(race, task, sample(task, limit), with_harness)
        misses += missed
        if options.whole and task == ACTION:
            questions = sample(task, None)
            race.describe(questions)
            seconds, _, spent = asyncio.run(race.ours(questions))
            show_time("misstep", seconds, len(questions), loop_each)
            show_shares(seconds, spent)
        print(f"  {options.threads} threads; load average {os.getloadavg()[0]:.1f}", flush=True)
    if misses:
        raise SystemExit(f"{misses} differences from the loop are not ties")


if __name__ == "__main__":
    main()
