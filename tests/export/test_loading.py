"""What `datasets` and a real tokenizer make of the files."""

import json
from itertools import groupby, islice
from pathlib import Path

import pytest

import misstep
from tests.export.support import LOOK_UP, export, load, log, run
from tests.guides import follow
from tests.llama import INSTRUCT
from tests.support import call, read_jsonl, say, user

pytestmark = pytest.mark.slow

# The model's own template shows no calls.
TEMPLATE = """\
{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@pytest.fixture(scope="module")
def real(data, tmp_path_factory):
    """Runs that people labelled, and some that the built-in judge did."""
    folder = tmp_path_factory.mktemp("real")
    with (data / "agentprocessbench/trajectories/hotpotqa.jsonl").open("rb") as lines:
        (folder / "hotpotqa.jsonl").write_bytes(b"".join(islice(lines, 30)))
    tau2 = islice(misstep.read(data / "tau2-runs/airline_gpt41mini.json.gz"), 12)
    misstep.grade(tau2, out=folder / "tau2", report=False)
    return folder / "hotpotqa.jsonl", folder / "tau2"


def assert_loads_unaltered(kind, *inputs, share):
    summary = export(kind, *inputs, "--test-share", share, out="jsonl")
    export(kind, *inputs, "--test-share", share, "--to", "parquet", out="parquet")
    written = {name: read_jsonl(f"jsonl/{name}.jsonl") for name in summary["splits"]}
    for form in "jsonl", "parquet":
        loaded = {name: list(split) for name, split in load(form).items()}
        assert loaded.keys() == written.keys()
        for name, split in loaded.items():
            for row, expected in zip(split, written[name], strict=True):
                if kind == "rewards":
                    expected = expected | {"advantages": pytest.approx(expected["advantages"])}
                assert row == expected
    return summary, written


@pytest.mark.parametrize("kind", ["stepwise", "chat", "pairs", "rewards"])
def test_each_kind_of_real_data_loads_as_it_was_written(kind, real):
    summary, _ = assert_loads_unaltered(kind, *real, "--by", "person", share=0.5)
    assert summary["splits"].keys() == {"train", "test"}
    assert summary["labelled_by"].keys() == ({"person"} if kind == "pairs" else {"person", "model"})


def test_odd_tools_arguments_and_text_come_back_unaltered():
    schema = {"properties": {"id": {"type": ["integer", "null"], "maximum": 10**30}, "x": {}}}
    odd = {"type": "function", "function": {"name": "pay", "parameters": schema}}
    arguments = [json.dumps({"id": 10**30, "x": 0.3, "y": None}), "{not json", "[]"]
    plain = run("2024-05-01", tools=[], messages=[user("1"), say("null")], step_labels={1: 1})
    runs = [run(text, (1, 1), tools=[odd, LOOK_UP]) for text in arguments]
    for each, text in zip(runs, arguments, strict=True):
        each["messages"][1] = call("pay", text, text="half \ud83d pair \x00 \u2028 😀")
    _, written = assert_loads_unaltered("chat", log(plain, *runs), share=0)
    steps = [row["messages"][1] for row in written["train"][1:]]
    assert [step["tool_calls"][0]["function"]["arguments"] for step in steps] == arguments
    assert steps[0]["content"] == "half \ufffd pair \x00 \u2028 😀"
    assert json.loads(written["train"][1]["tools"]) == [odd, LOOK_UP]


def test_the_guide_leaves_loss_on_good_steps_alone(monkeypatch):
    import datasets
    from transformers import AutoTokenizer

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", Path("datasets-cache").absolute())
    tokenizer = AutoTokenizer.from_pretrained(INSTRUCT)
    tokenizer.chat_template = TEMPLATE
    tokenizer.save_pretrained("model")
    slipped = run("a")
    slipped["messages"][1:1] = [call("teleport"), {"role": "tool", "content": "Error: no tool"}]
    log(slipped, run("b"))
    done = follow("export.md", replace={'"MODEL"': '"model"'})
    assert done.output.endswith(done.shown[0])

    example = done.names["for_sft"][0]
    stretches = groupby(example["labels"], lambda label: label != -100)
    learnt = [tokenizer.decode(list(ids)) for has_loss, ids in stretches if has_loss]
    good_call = '{"name": "get_order", "arguments": {"id": "A17"}}'
    assert learnt == [f"{text}<|im_end|>\n" for text in (good_call, "Middle of a.", "End of a.")]
    assert "teleport" in tokenizer.decode(example["input_ids"])
    pairs = zip(example["input_ids"], example["labels"], strict=True)
    assert all(label in (token, -100) for token, label in pairs)

    (pair,) = done.names["for_dpo"]
    assert pair["prompt"].endswith("<|im_start|>assistant\n")
    assert pair["chosen"] == f"{good_call}<|im_end|>"
    assert "teleport" in pair["rejected"]
