"""Results say how a local model was run."""

import json
from pathlib import Path

import pytest

from misstep.models.local import Checkpoint
from tests.completion.tiny import Tiny
from tests.probes.scripted import write_choices
from tests.support import cli, say, user, write_jsonl

pytestmark = pytest.mark.slow


def recorded(folder, dtype, batch_size):
    revision = Checkpoint(str(folder)).fingerprint["revision"]
    return {"model": str(folder), "revision": revision, "dtype": dtype, "batch_size": batch_size}


@pytest.mark.parametrize(("kind", "batch_size"), [("llama", 3), ("bloom", 1)])
def test_a_probe_records_it(kind, batch_size, tmp_path):
    model = Tiny(kind, tmp_path / kind)
    flags = ("--dtype", "bfloat16", "--batch-size", 3, "--json", "--no-report")
    done = cli("probe", "run", "--model", model.spec, "--data", write_choices(1), *flags)
    assert json.loads(done.stdout)["local_model"] == recorded(model.folder, "bfloat16", batch_size)
    assert f"in bfloat16, with a batch size of {batch_size}" in done.stderr


@pytest.mark.parametrize(
    ("kind", "device", "dtype", "batch_size"),
    [("hf", "cpu", "float32", 1), ("prm", "cpu", "float32", 5), ("prm", "cuda:7", "bfloat16", 5)],
)
def test_a_judge_records_it_before_any_weight_is_read(kind, device, dtype, batch_size, tmp_path):
    (folder := tmp_path / "model").mkdir()
    (folder / "config.json").write_text('{"torch_dtype": "bfloat16"}')
    runs = write_jsonl("runs.jsonl", [{"messages": [user("1 + 1?"), say("2")]}])
    flags = ("--device", device, "--batch-size", 5, "--out", "run")
    cli("grade", runs, "--judge", f"{kind}:{folder}", *flags)
    settings = json.loads(Path("run/run.json").read_text())
    assert settings["local_models"] == [recorded(folder, dtype, batch_size)]
    assert not {"dtype", "batch_size"} & settings["fingerprint"].keys()
