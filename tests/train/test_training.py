import json
import multiprocessing
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest
import transformers
from filelock import FileLock
from safetensors.torch import load_file

import misstep
from misstep.core.errors import MisstepError
from misstep.training.reward.trainer import Trainer
from tests.support import say, user, write_jsonl
from tests.train.support import chances, refund, refunds, run_train, trained

pytestmark = pytest.mark.slow


def weights(folder):
    return Path(folder, "model.safetensors").read_bytes()


def test_the_folder_is_an_ordinary_model_with_a_record(model):
    record = json.loads((model / "training.json").read_text())
    train, test = record["data"]["train"], record["data"]["test"]

    network = transformers.AutoModelForTokenClassification.from_pretrained(model)

    assert network.config.id2label == {0: "-1", 1: "0", 2: "+1"}
    assert not (model / "checkpoint.pt").exists()
    assert (record["format"], record["data"]["inputs"]) == (1, ["runs.jsonl"])
    assert not set(train["tasks"]) & set(test["tasks"])
    assert train["runs"] + test["runs"] == 36
    assert train["labelled_by"] == {"unstated": train["runs"]}
    assert record["held_out"]["step_acc"]["value"] == record["held_out"]["auroc"] == 1
    assert record["held_out"]["always_good"]["value"] == pytest.approx(4 / 6)


def test_a_killed_run_resumes_to_the_same_weights(runs, bases):
    same = [runs, "--model", bases["encoder"], "--epochs", 6, "--batch-size", 3, "--accumulate", 2]
    same += ["--test-share", 0.3]
    # A fork, since a new interpreter would spend seconds on its imports.
    process = multiprocessing.get_context("fork").Process(
        target=run_train, args=[*same, "--out", "killed", "--save-every", 0]
    )
    process.start()
    for _ in range(60_000):
        if Path("killed/checkpoint.pt").exists() or not process.is_alive():
            break
        time.sleep(0.005)
    process.kill()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    assert not Path("killed/config.json").exists()

    resumed = run_train(*same, "--out", "killed")
    trained(*same, "--out", "whole")
    trained(*same, "--out", "other", "--seed", 1)

    assert "Resuming after update" in resumed.stderr
    assert "Always +1" in resumed.stdout
    assert weights("killed") == weights("whole") != weights("other")


def interrupt(monkeypatch, *arguments):
    save = Trainer.save

    def save_and_stop(trainer, path):
        save(trainer, path)
        if len(trainer.losses) == 3:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "save", save_and_stop)
        assert run_train(*arguments, "--save-every", 0).exit_code == 130


@pytest.mark.parametrize("kind", ["encoder", "decoder"])
def test_lora_resumes_and_is_merged(kind, runs, bases, monkeypatch):
    same = [runs, "--model", bases[kind], "--lora", 4, "--learning-rate", 0.02, "--epochs", 3]
    interrupt(monkeypatch, *same, "--out", "out")

    record = trained(*same, "--out", "out")
    trained(*same, "--out", "whole")

    before, after = (load_file(Path(each, "model.safetensors")) for each in (bases[kind], "out"))
    changed = {name for name in before.keys() & after.keys() if not before[name].equal(after[name])}
    assert changed
    assert not [name for name in changed if "embed" in name]
    assert not [name for name in after if "lora" in name]
    assert weights("out") == weights("whole")
    assert record["losses"][-1] < record["losses"][0]
    assert chances(misstep.grade([refund(1, 1)], "prm:out")[0])


def test_no_room_for_the_model_is_named_and_keeps_the_training(runs, quick, monkeypatch):
    save, limits = Trainer.save, resource.getrlimit(resource.RLIMIT_FSIZE)

    def save_and_fill_the_disk(trainer, path):
        save(trainer, path)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))

    monkeypatch.setattr(Trainer, "save", save_and_fill_the_disk)
    try:
        with pytest.raises(MisstepError, match="cannot write the model"):
            trained(runs, *quick)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert "Resuming after update" in run_train(runs, *quick).stderr
    assert chances(misstep.grade([refund(1, 1)], "prm:out")[0])


def test_a_decoder_with_an_encoders_tokenizer_still_sees_the_past(runs, bases):
    base = shutil.copytree(bases["decoder"], "base")
    transformers.AutoTokenizer.from_pretrained(bases["encoder"]).save_pretrained(base)
    trained(runs, "--model", base, "--out", "out", "--epochs", 1, "--seed", 2**64)

    after = [[user(words), say("One moment.")] for words in ("refund it", "zzz zzz")]
    one, other = (chances(each)[1] for each in misstep.grade(after, "prm:out", batch_size=1))
    assert one != other


def test_other_data_or_settings_are_refused_and_lose_nothing(runs, quick, monkeypatch):
    interrupt(monkeypatch, runs, *quick)
    checkpoint = Path("out/checkpoint.pt").read_bytes()
    relabelled = [run | {"step_labels": run["step_labels"] | {"1": 0}} for run in refunds()]

    with pytest.raises(MisstepError, match="begun with batch-size 8, not 4"):
        trained(runs, *quick, "--batch-size", 4)
    with pytest.raises(MisstepError, match="begun with other runs or labels"):
        trained(write_jsonl("runs.jsonl", relabelled), *quick)
    with FileLock("out/.lock"), pytest.raises(MisstepError, match="another Misstep process"):
        trained(runs, *quick)
    assert Path("out/checkpoint.pt").read_bytes() == checkpoint

    Path("out/checkpoint.pt").write_bytes(checkpoint[:999])
    with pytest.raises(MisstepError, match=r"damaged.*--fresh"):
        trained(runs, *quick)
    record = trained(runs, *quick, "--fresh")
    assert "already trained" in run_train(runs, *quick).stderr

    Path("out/training.json").write_text(json.dumps(record | {"format": 2}))
    with pytest.raises(MisstepError, match="upgrade Misstep"):
        trained(runs, *quick)


@pytest.mark.parametrize(
    ("neutral", "steps"),
    [("good", {"-1": 12, "1": 60}), ("bad", {"-1": 24, "1": 48}), ("skip", {"-1": 12, "1": 48})],
)
def test_neutral_steps_are_treated_as_asked(neutral, steps, runs, quick):
    record = trained(runs, *quick, "--neutral", neutral, "--test-share", 0)

    assert (record["data"]["train"]["steps"], record["held_out"]) == (steps, None)
    assert chances(misstep.grade([refund(1, 0)], "prm:out")[0])[3].keys() == {-1, 1}


def test_balance_gives_rare_errors_an_equal_say(quick):
    alike = [refund(1, 1) | {"step_labels": {"3": 1 if n % 8 else -1}} for n in range(32)]
    flags = ["--neutral", "good", "--test-share", 0, "--learning-rate", 0.01, "--fresh"]
    flags += ["--batch-size", 32, "--epochs", 25]

    def chance_of_error(*balance):
        trained(write_jsonl("alike.jsonl", alike), *quick, *flags, *balance)
        return chances(misstep.grade(alike[:1], "prm:out")[0])[3][-1]

    assert chance_of_error() == pytest.approx(1 / 8, abs=0.07)
    assert chance_of_error("--balance") == pytest.approx(1 / 2, abs=0.07)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--context-window", 999], "from 64 to 128"),
        (["--test-share", 1], "no step to learn from.*lower --test-share"),
        (["--learning-rate", "nan"], "must be above 0"),
        (["--learning-rate", 1e30], "lower --learning-rate"),
        (["--out", "."], "files that training did not write"),
        (["--model", "./absent"], "not a model's folder"),
        (["--device", "cuda:99"], "cannot use --device"),
    ],
)
def test_wrong_usage_is_named(flags, message, runs, quick):
    Path("notes.txt").touch()
    with pytest.raises(MisstepError, match=message):
        trained(runs, *quick, *flags)
    assert not Path("out/config.json").exists()
