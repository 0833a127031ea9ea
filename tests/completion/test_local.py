import asyncio
import json
import shutil
import threading

import pytest
import torch
import transformers

from misstep.core.errors import FatalServiceError, MisstepError, UnscoredError
from misstep.models.meter import Meter
from misstep.probes.asking import ask
from misstep.probes.completion import Prompt, base, engine
from misstep.probes.stored import StoredQuestion
from tests.completion.asking import complete, likelihoods, load, never
from tests.completion.tiny import PACKED, PLAIN, WINDOW, Tiny, family, words
from tests.prm.tiny import edit_weights

pytestmark = pytest.mark.slow

OPTIONS = ["A", "B", "XYZ", "XYW"]


@pytest.fixture
def passes(monkeypatch):
    """The number of tokens in each of a Llama's forward passes."""
    sizes, forward = [], transformers.LlamaModel.forward

    def counted(self, input_ids, **options):
        sizes.append(input_ids.numel())
        return forward(self, input_ids=input_ids, **options)

    monkeypatch.setattr(transformers.LlamaModel, "forward", counted)
    return sizes


def texts(completions):
    return [completion.text for completion in completions]


@pytest.mark.parametrize("kind", [*PACKED, *PLAIN])
def test_answers_are_those_of_plain_calls(kind, tmp_path, caplog):
    tiny = Tiny(kind, tmp_path)
    prompts = family(600, 5) if kind in PACKED else family(50, 1)
    expected = [tiny.generate(tiny.ids(prompt)) for prompt in prompts]
    assert texts(complete(load(tiny.spec), prompts)) == expected
    assert len(set(expected)) > 2

    prompts = [prompt for prompt in prompts[-5:] if prompt.endswith(":")]
    for prompt, found in zip(prompts, likelihoods(load(tiny.spec), prompts, OPTIONS), strict=True):
        start = len(tiny.ids(prompt))
        figures = [tiny.logprob(tiny.ids(prompt + option), start) for option in OPTIONS]
        assert found.logprobs == pytest.approx(figures, abs=1e-3)
        assert (found.prompt_tokens, found.shortened) == (start, False)
    assert ("one prompt at a time" in caplog.text) == (kind in PLAIN)
    assert "batch failed" not in caplog.text


@pytest.mark.parametrize(("slots", "tokens", "rows"), [(1, 512, 64), (150, 7, 64), (300, 30, 2)])
def test_little_memory_and_small_passes_change_no_answer(llama, monkeypatch, slots, tokens, rows):
    monkeypatch.setattr(engine, "_BYTES_OF_KEYS_AND_VALUES", slots * 256)
    monkeypatch.setattr(engine, "_TOKENS_ON_A_CPU", tokens)
    monkeypatch.setattr(engine.Engine, "_run_alone", lambda _, job: job.settle(AssertionError()))
    prompts = family(40, 12)
    expected = [llama.generate(llama.ids(prompt)) for prompt in prompts]
    assert texts(complete(load(llama.spec, batch_size=rows), prompts)) == expected
    found = likelihoods(load(llama.spec, batch_size=rows), prompts[:1], ["XYZXYZXYZXYZ"])[0]
    figure = llama.logprob(llama.ids(prompts[0] + "XYZXYZXYZXYZ"), found.prompt_tokens)
    assert found.logprobs == pytest.approx([figure], abs=1e-3)


def test_no_shared_token_is_read_twice_and_a_decided_reply_stops(llama, passes):
    complete(load(llama.spec), ["?"], most=1)
    loading = sum(passes) - len(llama.ids("?"))
    passes.clear()
    prompts = family(100, 9)[:9]
    meter = Meter()
    complete(load(llama.spec, meter), prompts, most=30, decided=lambda _: True)

    rows = [llama.ids(prompt) for prompt in prompts]
    distinct = {tuple(ids[: end + 1]) for ids in rows for end in range(len(ids))}
    assert meter.output_tokens < 3 * len(prompts)  # Half a character decides nothing.
    assert sum(passes) - loading == len(distinct) + meter.output_tokens - len(prompts)
    assert (meter.calls, meter.input_tokens, meter.cost) == (9, sum(map(len, rows)), 0)


def test_an_option_that_merges_with_the_prompt_is_scored_from_the_same_place_as_the_rest(llama):
    prompt, options = words(200, 0) + " p", ["ears", "Q"]
    start = len(llama.ids(words(200, 0)))
    assert len(llama.ids(prompt + "ears")) == start + 1
    figures = [llama.logprob(llama.ids(prompt + option), start) for option in options]
    (found,) = likelihoods(load(llama.spec), [prompt], options)
    assert found.logprobs == pytest.approx(figures, abs=1e-3)


@pytest.mark.parametrize(
    ("window", "protocol", "kept"), [(None, 120_000, WINDOW - 6), (57, 120_000, 51), (None, 40, 40)]
)
def test_a_long_prompt_loses_its_middle(llama, monkeypatch, window, protocol, kept):
    monkeypatch.setattr(base, "LONGEST_PROMPT", protocol)
    prompt = words(1200, 0)
    ids = llama.ids(prompt)
    long, short = complete(load(llama.spec, context_window=window), [prompt, "Hi"])
    assert long.text == llama.generate(ids[: kept // 2] + ids[kept // 2 - kept :])
    assert (long.prompt_tokens, long.shortened, short.shortened) == (kept, True, False)
    assert likelihoods(load(llama.spec, context_window=window), [prompt], ["A"])[0].shortened


def test_a_question_loses_its_examples_first(llama):
    examples, own = f"{words(80, 0)}\n\n", words(10, 1)
    stored = StoredQuestion(prefix=examples, question=own, answer="x")
    bare = StoredQuestion(question=own, answer="x").asked()
    model = load(llama.spec, context_window=len(llama.ids(bare.text)) + 30)
    reply = asyncio.run(ask(model, stored.asked(), "generate"))
    assert (reply.prompt_tokens, reply.shortened) == (len(llama.ids(bare.text)), True)


def test_a_window_too_small_for_the_reply_names_its_flag(llama):
    assert "--context-window" in str(complete(load(llama.spec, context_window=6), ["Hi"])[0])


def test_a_nan_fails_its_own_prompt_and_no_other(llama, tmp_path, caplog):
    folder = shutil.copytree(llama.folder, tmp_path / "model")
    poison = llama.ids("~")[-1]
    edit_weights(folder, lambda all: all["model.embed_tokens.weight"][poison].fill_(torch.nan))
    sound = family(30, 4)[:4]
    prompts = [sound[0] + "~:", *sound]
    spoilt, *rest = complete(load(f"hf:{folder}"), prompts, most=3)
    assert isinstance(spoilt, UnscoredError)
    assert texts(rest) == [llama.generate(llama.ids(prompt), 3) for prompt in sound]
    spoilt, *rest = likelihoods(load(f"hf:{folder}"), prompts, ["A"])
    assert "NaN" in str(spoilt)
    figures = [llama.logprob(llama.ids(prompt + "A"), len(llama.ids(prompt))) for prompt in sound]
    assert [found.logprobs[0] for found in rest] == pytest.approx(figures, abs=1e-3)
    assert "one prompt at a time" not in caplog.text


def test_running_out_of_memory_fails_only_a_prompt_that_cannot_fit(llama, monkeypatch):
    forward = transformers.LlamaModel.forward

    def cramped(self, input_ids, **options):
        if input_ids.numel() > 100:
            raise torch.OutOfMemoryError("out of memory")
        return forward(self, input_ids=input_ids, **options)

    monkeypatch.setattr(transformers.LlamaModel, "forward", cramped)
    prompts = [words(size, size) for size in (300, 60, 70)]
    large, *rest = complete(load(llama.spec), prompts)
    assert "memory" in str(large)
    assert texts(rest) == [llama.generate(llama.ids(prompt)) for prompt in prompts[1:]]


def test_a_model_that_packing_would_mislead_is_run_plainly(llama, monkeypatch, caplog):
    forward = transformers.LlamaModel.forward

    def deaf_to_positions(self, position_ids=None, **options):
        return forward(self, **options)

    monkeypatch.setattr(transformers.LlamaModel, "forward", deaf_to_positions)
    prompts = family(20, 2)
    expected = [llama.generate(llama.ids(prompt)) for prompt in prompts]
    assert texts(complete(load(llama.spec), prompts)) == expected
    assert "answers differently" in caplog.text


@pytest.mark.parametrize("kind", ["llama", "mistral"])
def test_a_checkpoints_end_token_counts_and_its_penalties_do_not(kind, tmp_path):
    tiny = Tiny(kind, tmp_path)
    ids = tiny.ids("Hi")
    written = tiny.model.generate(torch.tensor([ids]), max_new_tokens=6)[0, len(ids) :].tolist()
    settings = {"eos_token_id": [2, written[3]], "suppress_tokens": written[:1], "do_sample": True}
    (tmp_path / "generation_config.json").write_text(json.dumps(settings))
    expected = tiny.tokenizer.decode(written[: written.index(written[3]) + 1])
    assert texts(complete(load(tiny.spec), ["Hi"])) == [expected]


def test_a_cancelled_prompt_stops_and_those_that_shared_it_go_on(llama, passes):
    reached, go_on = threading.Event(), threading.Event()

    def pause(_):
        reached.set()
        return not go_on.wait(30)

    async def main():
        completer = load(llama.spec)
        first = asyncio.create_task(completer.complete(Prompt(words(50, 0)), 500, pause))
        second = asyncio.create_task(completer.complete(Prompt(words(60, 0)), 6, never))
        await asyncio.to_thread(reached.wait, 30)  # The event loop is free meanwhile.
        first.cancel()
        await asyncio.wait([first])
        passes.clear()
        go_on.set()
        reply = await second
        await completer.close()
        return reply, sum(passes)

    reply, read_after = asyncio.run(main())
    assert reply.text == llama.generate(llama.ids(words(60, 0)))
    assert read_after <= 10 + 6


def test_half_precision_is_packed_and_kept_apart_in_the_cache(llama, caplog):
    half, full = load(llama.spec, dtype="bfloat16"), load(llama.spec)
    rough, exact = (likelihoods(each, [words(900, 0)], "AB")[0].logprobs for each in (half, full))
    assert rough != exact
    assert rough == pytest.approx(exact, abs=0.3)
    assert half.fingerprint != full.fingerprint
    assert not caplog.text


def test_weights_are_not_needed_until_a_prompt_comes(llama, tmp_path):
    folder = shutil.copytree(llama.folder, tmp_path / "model")
    (folder / "model.safetensors").write_text("not weights")
    completer = load(f"hf:{folder}")
    assert json.dumps(completer.fingerprint)
    with pytest.raises(FatalServiceError, match="cannot load"):
        complete(completer, ["a", "b"])


@pytest.mark.parametrize(
    ("spec", "options", "advice"),
    [
        ("anthropic:x", {}, "hf:NAME_OR_PATH"),
        ("hf:", {}, "hf:NAME_OR_PATH"),
        ("hf:x", {"dtype": "int4"}, "bfloat16"),
        ("hf:x", {"batch_size": 0}, "--batch-size"),
        ("openai:x", {}, "--base-url"),
    ],
)
def test_wrong_usage_says_what_to_do(spec, options, advice):
    with pytest.raises(MisstepError, match=advice):
        load(spec, **options)


def test_the_cache_keeps_a_reply_that_was_cut_short_only_while_it_is_decided(llama):
    meter = Meter()

    def ask(decided):
        completer = load(llama.spec, meter, cache=True)
        return complete(completer, ["Hi"], 12, decided)[0].text, meter.calls, meter.cached_calls

    start, *counts = ask(bool)
    whole = llama.generate(llama.ids("Hi"), 12)
    assert len(start) < len(whole)
    assert counts == [1, 0]
    assert ask(bool) == (start, 1, 1)
    assert ask(never) == (whole, 2, 1)
    assert ask(never) == (whole, 2, 2)


def test_the_cache_keeps_likelihoods_by_prompt_and_options(llama):
    meter = Meter()
    first, again, other = (
        likelihoods(load(llama.spec, meter, cache=True), ["Hi:"], options)[0]
        for options in ("AB", "AB", "BA")
    )
    assert first == again
    assert other.logprobs == first.logprobs[::-1]
    assert (meter.calls, meter.cached_calls) == (2, 1)
