"""Reward models behind a loopback server that answers as vLLM's pooling API is documented to."""

import threading

import pytest
import torch

import misstep
from misstep.core.errors import FatalServiceError
from tests.loopback import Loopback, Reply
from tests.prm.tiny import SOLUTIONS, WINDOW, run, scores
from tests.support import cli, read_jsonl, write_jsonl

pytestmark = pytest.mark.slow

QWEN = "prm:Qwen/Qwen2.5-Math-PRM-7B"
RUNS = [run(*solution) for solution in SOLUTIONS]
STEP_TAGS = {"qwen": "<extra_0>", "math-shepherd": " ки"}


def rows(data):
    return Reply(body={"data": [{"index": 0, "data": data}], "usage": {"prompt_tokens": 1000}})


def vllm(tiny, tokenizer_info=True):
    tokenizer, lock = tiny.tokenizer, threading.Lock()

    def tokens(body, field, awaits_reply):
        if "messages" in body:
            awaits_reply = body.get("add_generation_prompt", awaits_reply)
            return tokenizer.apply_chat_template(
                body["messages"], add_generation_prompt=awaits_reply, return_dict=False
            )
        if isinstance(body[field], list):
            return body[field]
        return tokenizer.encode(
            body[field], add_special_tokens=body.get("add_special_tokens", True)
        )

    def answer(request):
        body = request.body
        if request.path == "/tokenize":
            return Reply(body={"tokens": tokens(body, "prompt", awaits_reply=True)})
        if request.path != "/pooling" or body["task"] != "token_classify":
            return Reply("Not Found", status=404)
        ids = tokens(body, "input", awaits_reply=False)
        if len(ids) > WINDOW:
            return Reply(f"This model's maximum context length is {WINDOW} tokens.", status=400)
        data = tiny.logits(ids)
        if tag := STEP_TAGS.get(tiny.family):
            data = data[torch.tensor(ids) == tiny.ids(tag)[-1]]
        if body.get("use_activation", True):
            data = data.softmax(-1) if data.shape[-1] > 1 else data.sigmoid()
        return rows(data.tolist())

    def one_at_a_time(request):
        with lock:
            return answer(request)

    pages = {"/tokenizer_info": Reply(body={"bos_token": "<s>"})} if tokenizer_info else {}
    return Loopback(one_at_a_time, pages=pages)


def test_each_family_agrees_with_a_plain_computation(tiny):
    marked, long = run("Is <extra_0> ки?", ["<extra_0> ки", "No."]), run("Count.", ["z" * WINDOW])
    with vllm(tiny) as server:
        *verdicts, with_markers, too_long = misstep.grade(
            [*RUNS, marked, long], "prm:mine", base_url=server.url, prm_family=tiny.family
        )
    for verdict, solution in zip(verdicts, SOLUTIONS, strict=True):
        assert scores(verdict) == pytest.approx(tiny.expected(*solution), abs=1e-5)
    assert len(scores(with_markers)) == 2
    assert (too_long.status, too_long.step_labels) == ("unscored", {})
    assert "too long" in too_long.error


def test_a_server_that_does_not_name_its_bos_adds_its_own(classifier, caplog):
    with vllm(classifier, tokenizer_info=False) as server:
        verdicts = misstep.grade(RUNS, "prm:m", base_url=server.url, prm_family=classifier.family)
    assert scores(verdicts[0]) == pytest.approx(classifier.expected(*SOLUTIONS[0]), abs=1e-5)
    assert caplog.text.count("--enable-tokenizer-info-endpoint") == 1


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (rows([[0.1, 0.9]]), "1 rows for 2 steps"),
        (rows([[0.1, 0.9]] * 3), "3 rows for 2 steps"),
        (rows([[0.1, 0.9], [float("nan")] * 2]), "not a number"),
        (rows([[0.1, 0.9], [0.7, 0.8]]), "not probabilities"),
        (rows([[0.1, 0.2, 0.7]] * 2), "rows of 3 numbers"),
        (Reply(body={"data": []}), "no scores"),
    ],
)
def test_an_unsound_reply_is_unscored_and_only_a_sound_one_is_kept(reply, error):
    with Loopback([reply, rows([[0.1, 0.9], [0.8, 0.2]])]) as server:
        bad, good, kept = (misstep.grade(RUNS[:1], QWEN, base_url=server.url)[0] for _ in range(3))
    assert (bad.status, bad.step_labels) == ("unscored", {})
    assert error in bad.error
    assert good.step_labels == kept.step_labels == {1: 1, 2: -1}
    assert len(server.requests) == 2


def test_a_busy_server_is_asked_again_with_the_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "a-made-up-key")
    with Loopback([Reply("busy", status=503), rows([[0.25, 0.75]])]) as server:
        [verdict] = misstep.grade(RUNS[3:4], QWEN, base_url=server.url.removesuffix("/v1"))
    assert scores(verdict) == [0.75]
    assert server.requests[1].path == "/pooling"
    assert server.requests[1].headers["authorization"] == "Bearer a-made-up-key"


def test_a_server_without_pooling_or_a_name_without_a_family_stops_the_run():
    with Loopback(Reply("Not Found", status=404)) as server:
        with pytest.raises(FatalServiceError, match="--base-url"):
            misstep.grade(RUNS, QWEN, base_url=server.url)
        with pytest.raises(FatalServiceError, match="--prm-family"):
            misstep.grade(RUNS, "prm:mine", base_url=server.url)


def test_the_cost_limit_holds():
    runs = [run(f"What is {number}?", ["It is."]) for number in range(4)]
    with Loopback(rows([[0.5, 0.5]])) as server, pytest.warns(UserWarning, match="--max-cost"):
        misstep.grade(runs, QWEN, base_url=server.url, price=(1000, 0), max_cost=2.5)
    assert len(server.requests) == 2


def test_the_command_needs_neither_torch_nor_transformers(tmp_path):
    for name in ("torch", "transformers"):
        (tmp_path / f"{name}.py").write_text("raise ImportError")
    log = write_jsonl("log.jsonl", [{"messages": RUNS[0]}])
    with Loopback(rows([[0.1, 0.9], [0.8, 0.2]])) as server:
        flags = ["--judge", QWEN, "--base-url", server.url, "--out", "run"]
        done = cli("grade", log, *flags, env={"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    assert read_jsonl("run/verdicts.jsonl")[0]["first_error"] == 2


def test_a_language_model_that_vllm_serves_as_an_embedder_stops_the_run_with_the_way_out():
    refusal = "Unsupported task: 'token_classify' Supported tasks: ('embed', 'token_embed')"
    with (
        Loopback(Reply(refusal, status=400)) as server,
        pytest.raises(FatalServiceError, match="Leave out --base-url"),
    ):
        misstep.grade(RUNS, "prm:peiyi9979/math-shepherd-mistral-7b-prm", base_url=server.url)
