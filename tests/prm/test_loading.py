"""A checkpoint is loaded as what it is, or the run stops and says why."""

import sys

import pytest
import torch
import transformers

import misstep
from misstep.core.errors import FatalServiceError, MisstepError
from misstep.judges.base import JudgeOptions
from misstep.judges.registry import load_judge
from misstep.models.meter import Meter
from tests.prm.tiny import (
    SOLUTIONS,
    MathShepherd,
    Qwen,
    Skywork,
    edit_config,
    edit_weights,
    run,
    scores,
)

pytestmark = pytest.mark.slow

RUNS = [run(*solution) for solution in SOLUTIONS]
OWN_CODE = """
import pathlib

import torch
import transformers

pathlib.Path("it-ran").touch()


class Config(transformers.LlamaConfig):
    model_type = "{model_type}"


class Model(transformers.LlamaPreTrainedModel):
    config_class = Config

    def __init__(self, config):
        super().__init__(config)
        self.model = transformers.LlamaModel(config)
        self.score = torch.nn.Linear(config.hidden_size, 2)
        self.post_init()

    def forward(self, **inputs):
        return (self.score(self.model(**inputs).last_hidden_state),)
"""


@pytest.fixture
def language_model(tmp_path_factory):
    model = MathShepherd(tmp_path_factory.mktemp("models"))
    model.folder = model.folder.rename(model.folder.with_name("renamed"))
    model.spec = f"prm:{model.folder}"
    return model


@pytest.fixture
def module_cache(tmp_path, monkeypatch):
    """Where transformers copies a checkpoint's code to."""
    monkeypatch.setattr(transformers.dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path / "m"))
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_an_unknown_family_is_an_error_until_it_is_named(language_model):
    with pytest.raises(FatalServiceError, match=r"--prm-family, one of qwen, .*rlhflow"):
        misstep.grade(RUNS, language_model.spec)
    [verdict] = misstep.grade(RUNS[:1], language_model.spec, prm_family="math-shepherd")
    assert scores(verdict) == pytest.approx(language_model.expected(*SOLUTIONS[0]), abs=1e-5)


def test_a_value_head_is_found_among_shards(tmp_path_factory):
    skywork = Skywork(tmp_path_factory.mktemp("models"))
    whole = skywork.folder / "pytorch_model.bin"
    weights = torch.load(whole)
    whole.unlink()
    skywork.model.save_pretrained(skywork.folder, state_dict=weights, max_shard_size="20KB")
    assert (skywork.folder / "model.safetensors.index.json").exists()
    [verdict] = misstep.grade(RUNS[:1], skywork.spec)
    assert scores(verdict) == pytest.approx(skywork.expected(*SOLUTIONS[0]), abs=1e-5)


def test_the_head_counts_for_more_than_the_name(classifier):
    folder = classifier.folder.rename(classifier.folder.with_name("Qwen2.5-Math-PRM-mine"))
    [verdict] = misstep.grade(RUNS[:1], f"prm:{folder}")
    assert scores(verdict) == pytest.approx(classifier.expected(*SOLUTIONS[0]), abs=1e-5)


@pytest.mark.parametrize(
    ("family", "weight"),
    [("qwen", "score.0"), ("skywork", "v_head.summary"), ("token-classifier", "score.weight")],
)
def test_a_missing_head_is_never_made_up(language_model, family, weight):
    with pytest.raises(FatalServiceError, match=f"no weights for .*{weight}"):
        misstep.grade(RUNS, language_model.spec, prm_family=family)


def test_a_missing_language_head_is_never_made_up(classifier):
    with pytest.raises(FatalServiceError, match="no weights for lm_head"):
        misstep.grade(RUNS, classifier.spec, prm_family="rlhflow")


def test_a_classifier_of_other_classes_is_refused(classifier):
    edit_config(classifier.folder, id2label={str(n): f"tag{n}" for n in range(4)})
    twice = ("score.weight", "score.bias")
    edit_weights(classifier.folder, lambda w: w.update({n: w[n][[0, 1, 0, 1]] for n in twice}))
    with pytest.raises(FatalServiceError, match="4 logits for each token"):
        misstep.grade(RUNS, classifier.spec)


def test_a_chat_family_needs_a_chat_template(language_model):
    (language_model.folder / "chat_template.jinja").unlink()
    with pytest.raises(FatalServiceError, match=r"chat.template"):
        misstep.grade(RUNS, language_model.spec, prm_family="rlhflow")


def test_weights_are_first_read_to_judge_and_broken_ones_stop_the_run(classifier):
    (classifier.folder / "model.safetensors").write_bytes(b"not weights")
    judge = load_judge(classifier.spec, JudgeOptions(), Meter())
    assert judge.fingerprint["model"] == str(classifier.folder.resolve())
    with pytest.raises(FatalServiceError, match="cannot load"):
        misstep.grade(RUNS, classifier.spec)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prm_family": "other"}, "unknown --prm-family 'other'"),
        ({"device": "abacus"}, "cannot use --device abacus"),
        ({"batch_size": 0}, "--batch-size must be above 0"),
        ({"threshold": 50}, "--threshold must be from 0 to 1"),
    ],
)
def test_wrong_options_are_named(classifier, options, message):
    with pytest.raises(MisstepError, match=message):
        misstep.grade(RUNS, classifier.spec, **options)


@pytest.mark.parametrize("path", ["./absent", "."])
def test_a_path_that_is_no_model_is_named(path):
    with pytest.raises(MisstepError, match=r"config\.json"):
        misstep.grade(RUNS, f"prm:{path}")


def test_without_the_extra_the_install_command_is_named(classifier, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(MisstepError, match=r'pip install "\.\[local\]"'):
        misstep.grade(RUNS, classifier.spec)


@pytest.mark.usefixtures("module_cache")
@pytest.mark.parametrize(
    ("family", "loader", "model_type"),
    [
        ("token-classifier", "AutoModelForTokenClassification", "own"),
        ("qwen", "AutoModel", "llama"),
    ],
)
def test_a_checkpoints_code_runs_only_when_trusted(
    classifier, tmp_path, family, loader, model_type
):
    (classifier.folder / "own.py").write_text(OWN_CODE.format(model_type=model_type))
    own = {"AutoConfig": "own.Config", loader: "own.Model"}
    edit_config(classifier.folder, model_type=model_type, auto_map=own)
    with pytest.raises(FatalServiceError, match="--trust-remote-code"):
        misstep.grade(RUNS, classifier.spec, prm_family=family)
    assert not (tmp_path / "it-ran").exists()

    verdicts = misstep.grade(RUNS, classifier.spec, prm_family=family, trust_remote_code=True)
    assert (tmp_path / "it-ran").exists()
    assert [len(scores(verdict)) for verdict in verdicts] == [len(s) for _, s in SOLUTIONS]


@pytest.mark.usefixtures("module_cache")
def test_a_known_head_works_even_if_its_trusted_code_does_not(tmp_path):
    qwen = Qwen(tmp_path)
    [verdict] = misstep.grade(RUNS[:1], qwen.spec, trust_remote_code=True)
    assert scores(verdict) == pytest.approx(qwen.expected(*SOLUTIONS[0]), abs=1e-5)
