"""A trained folder as a judge."""

import json
import shutil

import pytest
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import misstep
from misstep.core.errors import MisstepError
from misstep.judges.prm.trained import Classifier, Encoder
from misstep.readers import parse_run
from misstep.training.reward.examples import Example, digest
from tests.prm.tiny import edit_config, edit_weights
from tests.support import call, result, say, system, user
from tests.train.support import REPLIES, chances, refund, refunds

pytestmark = pytest.mark.slow


def grade(model, *runs, **options):
    return misstep.grade(runs, f"prm:{model}", **options)


def test_it_learns_all_three_labels(model):
    verdicts = grade(model, *(refund(77, label) for label in REPLIES))

    assert [each.step_labels for each in verdicts] == [{1: 1, 3: label} for label in REPLIES]
    assert chances(verdicts[-1]).keys() == {1, 3}
    for probabilities in chances(verdicts[-1]).values():
        assert probabilities.keys() == {-1, 0, 1}
        assert sum(probabilities.values()) == pytest.approx(1)
    assert "scores it 0.0" in verdicts[-1].steps[3].reason
    assert grade(model, refund(77, -1), threshold=0)[0].first_error is None


def test_the_judge_is_shown_the_very_tokens_of_training(model, runs, monkeypatch):
    record = json.loads((model / "training.json").read_text())
    shown, encode = {}, Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda *a: shown.setdefault(a[1], encode(*a)))
    grade(model, *refunds())
    encoder = Encoder(transformers.AutoTokenizer.from_pretrained(model), 128)

    sides = [
        [
            Example(shown[window], run.step_labels[step], run.task_id, step)
            for run in misstep.read(runs)
            if run.task_id in record["data"][side]["tasks"]
            for step, window in encoder.windows(run)
        ]
        for side in ("train", "test")
    ]
    assert digest(*sides) == record["data"]["digest"]


def test_a_score_depends_only_on_the_past(model):
    past = [user("Refund order A17."), call("find", {"id": "B52"})]
    futures = [[], [result("B52 is paid"), say("Done.")], [result("no", is_error=True), user("x")]]

    scores = [chances(grade(model, past + each, batch_size=1)[0])[1] for each in futures]
    [other_past] = grade(model, [user("Refund order B52."), past[1]])

    assert scores[0] == scores[1] == scores[2] != chances(other_past)[1]


def test_padding_changes_no_score(model):
    runs = [[user("Refund it. " * size), say("One moment.")] for size in (1, 4, 20)]

    together, alone = (grade(model, *runs, batch_size=size) for size in (8, 1))

    assert len(together) == len(runs)
    for one, other in zip(together, alone, strict=True):
        assert chances(one)[1] == pytest.approx(chances(other)[1], abs=1e-5)


def test_a_run_far_longer_than_the_window_is_scored(model):
    turns = [each for n in range(30) for each in (call("find", {"id": n}), result("word " * 5000))]

    [verdict] = grade(model, [user("Refund."), *turns, say("long " * 5000)])

    assert len(chances(verdict)) == 31


def test_a_guard_pays_only_for_the_new_step(model, monkeypatch):
    sizes, logits = [], Classifier.logits
    monkeypatch.setattr(Classifier, "logits", lambda *a: sizes.append(len(a[1])) or logits(*a))
    guard = misstep.Guard(judge=f"prm:{model}")
    assert sizes.pop() == 1  # The model has loaded, so the first check need not wait.
    *past, bad = refund(77, -1)["messages"]

    steps = [past[:2], [*past, bad], [*past, say(REPLIES[1])]]

    assert [guard.check(each).action for each in steps] == ["allow", "warn", "allow"]
    assert sizes == [1, 1, 1]


def test_what_would_misread_a_step_is_refused(model, tmp_path):
    copy = shutil.copytree(model, tmp_path / "copy")
    with pytest.raises(MisstepError, match="as it did in training"):
        grade(copy, refund(1, 1), context_window=64)

    edit_weights(copy, lambda weights: [each.fill_(float("inf")) for each in weights.values()])
    assert "not a number" in grade(copy, refund(1, 1))[0].error

    edit_config(copy, misstep={"format": 2})
    with pytest.raises(MisstepError, match=r"format 2.*upgrade"):
        grade(copy, refund(1, 1))


@pytest.fixture(scope="module", params=["encoder", "decoder"])
def tokenizer(request, bases):
    return transformers.AutoTokenizer.from_pretrained(bases[request.param])


def test_a_window_is_as_format_1_has_it(bases):
    """Stored models rely on this text. If it must change, so must MODEL_FORMAT."""
    chat = [each for n in range(9) for each in (say("It is " * 30), user(f"one moment {n}"))]
    messages = [system("order " * 99), user("Refund it."), call("find"), result({"id": "A17"})]
    tool = {"type": "function", "function": {"name": "pay_back", "parameters": {"properties": {}}}}
    step = call("pay_back", {"id": "A17", "to": ["B52"]})
    run = parse_run({"messages": [*messages, *chat, step], "tools": [tool]})
    encoder = Encoder(transformers.AutoTokenizer.from_pretrained(bases["encoder"]), 200)

    *_, (_, window) = encoder.windows(run)

    shortened = f"Agent: {'It is ' * 8}… {'It is ' * 4}".strip()
    assert window.step == 'Agent: pay_back(id="A17", to=["B52"])\nNew: B52'
    assert window.past.split("\n") == [
        "Tool: pay_back()",
        'Result: id="A17"',
        "User: Refund it.",
        "User: one moment 5",
        *(line for n in (6, 7, 8) for line in (shortened, f"User: one moment {n}")),
    ]


TEXTS = st.lists(
    st.sampled_from(["[SEP]", "<|end|>", "A17 ", "é\ud83d", "\n", ": ", "x" * 90, "{"])
)


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from([user, say, result]), TEXTS), max_size=6), TEXTS)
def test_any_text_fits_and_stays_plain(tokenizer, past, step):
    messages = [make("".join(text)) for make, text in past]
    encoder = Encoder(tokenizer, 64)

    run = parse_run([*messages, call("f", "".join(step))])
    windows = dict(encoder.windows(run))

    assert list(windows) == list(run.steps) != []
    for window in windows.values():
        tokens = encoder.encode(window).tokens
        assert len(tokens) <= 64
        marks = tokens.count(tokenizer.sep_token_id or tokenizer.eos_token_id)
        assert marks == (1 + bool(window.past) if tokenizer.sep_token else 0)
