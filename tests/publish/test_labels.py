"""What is sent, and where it lands."""

import json
import shutil
from pathlib import Path

import pytest

import misstep
from misstep.core.errors import MisstepError, UnscoredError
from misstep.labelling.records import Labelling, StepLabel
from misstep.labelling.store import ReviewStore
from tests.guides import follow
from tests.loopback import Loopback
from tests.publish.folders import graded, invoke, publish, span, traced
from tests.publish.services import SECRET_KEY, Langfuse, Phoenix, Receiver


def results(phoenix, what):
    kept = phoenix.kept.values()
    return [each["result"] for each in kept if each["name"].endswith(what)]


@pytest.mark.parametrize(
    ("make", "samples", "field"),
    [
        (Phoenix, "otel/flat-openinference-openai-agents.json", "span_id"),
        (Receiver, "otel/flat-genai-openai-agents.json", "span"),
        (Langfuse, "langfuse", "observationId"),
    ],
)
def test_every_step_of_real_traces_lands_on_a_span_of_the_file(data, make, samples, field):
    path = data / "traces" / samples
    runs = list(misstep.read(path))
    misstep.grade(runs, out="run", report=False)
    with make() as service:
        done = publish("run", service, annotator=None)
    steps = [each for each in service.kept.values() if "misstep.builtin.step" in each.values()]
    assert len(steps) == sum(len(run.steps) for run in runs) > 0
    assert done["sent"] == len(service.kept) == len(steps) + 2 * len(runs)
    assert done["annotator_kind"] == "CODE"
    logged = "".join(file.read_text() for file in (path.iterdir() if path.is_dir() else [path]))
    assert all(each[field] and each[field] in logged for each in steps)


def test_phoenix_gets_labels_on_spans_and_the_outcome_on_the_trace():
    with Phoenix() as phoenix:
        publish(graded("run"), phoenix)
    _, wrong, _, outcome, first = phoenix.kept.values()
    why = "Invented value: No such order."
    assert (wrong["span_id"], wrong["name"]) == (span(2), "misstep.mine.step")
    assert wrong["result"] == {"label": "error", "score": -1, "explanation": why}
    assert wrong["metadata"]["category"] == "invented_value"
    assert (outcome["trace_id"], outcome["result"]["label"]) == (f"{1:032x}", "failure")
    assert (first["result"]["label"], first["metadata"]["step"]) == ("invented_value", 3)


def test_otel_gets_evaluation_events_parented_to_the_spans():
    with Receiver() as receiver:
        publish(graded("run"), receiver, annotator=None)
    wrong, outcome = receiver.kept[1], receiver.kept[3]
    assert (wrong["event"], wrong["span"]) == ("gen_ai.evaluation.result", span(2))
    assert repr(wrong["gen_ai.evaluation.score.value"]) == "-1.0"
    assert wrong["gen_ai.evaluation.explanation"].endswith("No such order.")
    assert "misstep.annotator_kind" not in wrong
    assert (outcome["trace"], outcome["span"]) == (f"{1:032x}", "")


def test_langfuse_gets_the_time_and_environment_of_the_trace(tmp_path):
    observation = {"id": "o1", "traceId": "t1", "type": "GENERATION", "environment": "staging"}
    said = {"startTime": "2026-03-04T05:06:07+01:00", "input": "Hi", "output": "Hello"}
    (tmp_path / "trace.json").write_text(json.dumps(observation | said))
    with Langfuse() as langfuse:
        publish(graded("run", list(misstep.read("trace.json")), wrong=None), langfuse)
    found = {(each["timestamp"], each["environment"]) for each in langfuse.kept.values()}
    assert found == {("2026-03-04T04:06:07.000+00:00", "staging")}


@pytest.mark.parametrize("make", [Phoenix, Langfuse])
def test_a_regrade_replaces_its_own_scores_and_nobody_elses(make):
    on_one_span = [traced(spans=(1, 1, 1))]
    with make() as service:
        publish(graded("run", on_one_span), service)
        publish("run", service)
        assert len(service.kept) == 5
        publish(graded("run", on_one_span, wrong=None), service)
        assert len(service.kept) == 5
        assert "invented" not in json.dumps(list(service.kept.values())).lower()
        publish(graded("other", on_one_span, name="yours"), service)
        publish("run", service, "--name", "trial")
        assert len(service.kept) == 15


def test_a_sub_agents_outcome_stays_off_the_trace():
    with Phoenix() as phoenix:
        publish(graded("run", [traced(parent_id="main")]), phoenix)
    assert [each["span_id"] for each in phoenix.kept.values()][3:] == [span(1)] * 2


def test_an_unknown_outcome_is_counted_and_not_sent():
    misstep.grade([traced()], lambda run: dict.fromkeys(run.steps, 1), out="run", report=False)
    with Phoenix() as phoenix:
        assert publish("run", phoenix)["left_out"]["unknown_outcomes"] == 1
    assert not [each for each in phoenix.kept.values() if each["name"].endswith(".outcome")]


def test_a_models_labels_say_so_and_an_unknown_judge_must():
    reply = {"steps": [{"step": 1, "label": 1, "reason": "Fine."}], "final_label": 1}
    with Loopback(json.dumps(reply)) as model, Phoenix() as phoenix:
        options = {"base_url": model.url, "context_window": 99_000, "report": False}
        misstep.grade([traced(spans=[1])], "openai:m", out="llm", **options)
        publish("llm", phoenix, annotator=None)
        assert {each["annotator_kind"] for each in phoenix.kept.values()} == {"LLM"}
        with pytest.raises(MisstepError, match="known to be LLM"):
            publish("llm", phoenix, annotator="code")
        with pytest.raises(MisstepError, match="give --annotator"):
            publish(graded("own"), phoenix, annotator=None)


def test_a_review_gives_what_people_agree_on():
    def labelling(name, *labels, **fields):
        steps = {2 * n + 1: StepLabel(label=each, note="Why.") for n, each in enumerate(labels)}
        return Labelling(labeller=name, steps=steps, outcome=-1, **{"finished": True} | fields)

    with ReviewStore.open(graded(Path("run")), create=True) as store, Phoenix() as phoenix:
        store.add(traced(), labelling("A", 1, -1, -1))
        store.add(traced(), labelling("B", 1, 1, -1))
        store.add(traced(2, [4]), labelling("A", 1, finished=False))
        store.add(traced(3, [5]), labelling("M", 1, by="model"))
        done = publish("run", phoenix, "--people", annotator=None)
        assert {each["annotator_kind"] for each in phoenix.kept.values()} == {"HUMAN"}
        assert [each["score"] for each in results(phoenix, ".people.step")] == [1, -1]
        assert results(phoenix, ".step")[1]["explanation"] == "A: Why.\nB: Why."
        assert results(phoenix, ".outcome")
        assert not results(phoenix, ".first_error")
        assert (done["left_out"]["disputed_steps"], done["left_out"]["unfinished_runs"]) == (1, 2)
        assert "--people" in publish("run", phoenix)["told"]


def test_unscored_runs_and_steps_with_no_span_are_counted_and_not_sent():
    def judge(run):
        if run.record_id == "run2":
            raise UnscoredError("no reply")
        return misstep.Verdict(step_labels=dict.fromkeys(run.steps, 1))

    misstep.grade([traced(spans=(1, None)), traced(2, [9])], judge, out="run", report=False)
    with Phoenix() as phoenix:
        left_out = publish("run", phoenix, status=3)["left_out"]
    assert (left_out["unscored_runs"], left_out["steps_without_span"]) == (1, 1)
    assert [target for _, target, _ in phoenix.kept] == [span(1), f"{1:032x}"]


@pytest.mark.parametrize("meta", [{}, {"trace_id": "not-hex"}, {"trace_id": 7}])
def test_no_span_at_all_is_an_error(meta):
    with Receiver() as receiver, pytest.raises(MisstepError, match=r"no step in run .*: 3\. Grade"):
        publish(graded("run", [traced(meta=meta)]), receiver)
    assert not receiver.requests


def test_a_folder_of_the_wrong_kind_is_named():
    with Phoenix() as phoenix:
        with pytest.raises(MisstepError, match="neither a run folder nor a review"):
            publish("nowhere", phoenix)
        with pytest.raises(MisstepError, match="holds no review"):
            publish(graded("run"), phoenix, "--people", annotator=None)


def test_secrets_are_masked_even_if_grading_left_them():
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    reason = f"Used {token}, {SECRET_KEY} and ACME-42. \ud83d \0"
    graded("run", [traced(text=token)], reason=reason, mask=False)
    with Langfuse() as langfuse:
        publish("run", langfuse, "--mask", r"ACME-\d+")
    sent = json.dumps([request.body for request in langfuse.requests])
    assert "Used " in sent
    assert not [
        each for each in (token, SECRET_KEY, "ACME-42", r"\ud83d", r"\u0000") if each in sent
    ]


def test_a_dry_run_lists_the_scores_and_needs_no_key(monkeypatch):
    monkeypatch.delenv("LANGFUSE_SECRET_KEY")
    with Langfuse() as langfuse:
        done = publish(graded("run"), langfuse, "--dry-run")
        text = invoke("run", "--to", "langfuse", "--endpoint", langfuse.url, "--dry-run").stdout
        with pytest.raises(MisstepError, match="set LANGFUSE_SECRET_KEY"):
            publish("run", langfuse)
    assert not langfuse.requests
    assert ([each["value"] for each in done["scores"]], done["sent"]) == ([1, -1, 1, -1, None], 0)
    assert f"span {span(2)}  misstep.mine.step  error  Invented value: No such order.\n" in text


def test_the_guide(data):
    shutil.copy(data / "traces/otel/otlp-openinference-smolagents.json", "spans.json")
    with Phoenix() as phoenix:
        done = follow("publishing.md", replace={"http://localhost:6006": phoenix.url})
    assert f"Sent to {phoenix.url}: {len(phoenix.kept)} scores" in done.output
