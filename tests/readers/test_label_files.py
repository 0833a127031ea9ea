"""Labels and predictions, as people save them."""

import json
from pathlib import Path

import pytest

from misstep.core.errors import MisstepError
from misstep.readers.labels import read_labels
from misstep.readers.predictions import read_judges
from misstep.readers.tables import read_sheet
from tests.readers.saved import as_csv, as_lines, as_parquet, as_zstd
from tests.support import cli, say, user, write_jsonl

RUNS = [
    {"record_id": "7", "dataset": "shop", "step_labels": {"1": 1, "3": -1}, "final_label": -1},
    {"record_id": "b", "dataset": "shop", "step_labels": {"1": 0}, "final_label": 1},
]
STEPS = "record_id,dataset,step,label,final_label\n7,shop,3,-1,-1\nb,shop,1,0,1\n7,shop,1,1,\n"
SAVED = {
    "runs.csv": as_csv(RUNS).encode(),
    "pandas.csv": as_csv(RUNS, spell=repr, delimiter=";").encode(),
    "runs.parquet": as_parquet(RUNS),
    "runs.jsonl.zst": as_zstd(as_lines(RUNS)),
    "indented.jsonl": json.dumps(RUNS, indent=2).replace("\n", "\r\n").encode("utf-16"),
    "spelt.jsonl": as_lines(RUNS).replace(b"-1", b'"-1.0"').replace(b'"7"', b"7.0"),
    "spaced.jsonl": as_lines(RUNS).replace(b'"shop"', b'" shop"', 1).replace(b'"b"', b'"b "'),
    "steps.csv": STEPS.encode(),
    "steps.txt": STEPS.replace(",", "\t").encode("utf-16"),
    "joined.csv": (STEPS + STEPS).encode(),
    "excel.csv": (
        "Labels, May;;;;\r\n;;;;\r\nRecord ID;Dataset;Step;Label;Final label\r\n"
        "7,0;shop ;1,0;+1;\r\n;;;;\r\n7;shop;3;\u22121,0;-1,0\r\n\r\n b;SHOP;1;0,0;1\r\n"
    ).encode("utf-8-sig"),
    **{
        f"named{number}.csv": STEPS.replace("step", name).encode()
        for number, name in enumerate(
            ["Step No", "turn", "Step #", "stepIdx", "Message index", "Step (from 0)", "Turn No."]
        )
    },
    "beside.csv": b"id,dataset,turn,Step No,message,label,final_label\n"
    b"7,shop,1,1,Hi,1,-1\n7,shop,2,3,No,-1,\nb,shop,1,1,Hi,0,1",
    "columns.csv": b"id,dataset,Step 1,Step 3,final_label\n7,shop,1,-1,-1\nb,shop,0,n/a,1\n",
}


def labels_in(found):
    return {id: (each.dataset, each.step_labels, each.final_label) for id, each in found.items()}


@pytest.mark.parametrize("name", SAVED)
def test_every_form_gives_the_same_labels_and_predictions(name):
    Path(name).write_bytes(SAVED[name])
    skipped = []
    truth = read_labels([name], skipped.append)
    (judge,) = read_judges([name], truth, skipped.append)
    expected = {"7": ("shop", {1: 1, 3: -1}, -1), "b": ("shop", {1: 0}, 1)}
    assert (labels_in(truth), skipped) == (expected, [])
    assert {id: each[1:] for id, each in labels_in(judge.verdicts).items()} == {
        id: each[1:] for id, each in expected.items()
    }
    assert judge.name == name.partition(".")[0]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("7,shop,5,,", "step 5 has no label"),
        ("7,shop,5,NaN,", "step 5 has no label"),
        ("7,shop,5,good,", "'good' is not a label"),
        ("7,shop,,1,", "it has no `step`"),
        ("7,shop,3,1,", "an earlier row gives step 3 another label"),
        ("7,shop,5,1,1", "another `final_label`"),
        ("Total,,5,0,", "a note or a total"),
        ("Checked in May", "a note or a total"),
        (",shop,5,1,", "it has no `record_id`"),
        ("7,shop,5,1,0,1", "more cells than the header"),
    ],
)
def test_a_bad_row_is_told_and_costs_only_itself(row, cause):
    Path("labels.csv").write_text(STEPS + row)
    skipped = []
    assert read_labels(["labels.csv"], skipped.append)["7"].step_labels == {1: 1, 3: -1}
    assert [(each.source, cause in each.cause) for each in skipped] == [("labels.csv:5", True)]


@pytest.mark.parametrize("blank", ["null", "NaN"])
def test_a_blank_true_label_is_told(blank):
    Path("labels.jsonl").write_text(f'{{"id": "a", "step_labels": {{"1": 1, "3": {blank}}}}}')
    skipped = []
    assert read_labels(["labels.jsonl"], skipped.append)["a"].step_labels == {1: 1}
    assert list(map(str, skipped)) == ["labels.jsonl:1: a null or NaN label is not scored (step 3)"]


@pytest.mark.parametrize("column", ["step", "Step No"])
@pytest.mark.parametrize("blank", ["", " ", "n/a"])
def test_a_blank_step_in_the_first_row_is_told_as_one(column, blank):
    Path("labels.csv").write_text(f"id,{column},label\na,{blank},1\na,3,-1\n")
    skipped = []
    assert read_labels(["labels.csv"], skipped.append)["a"].step_labels == {3: -1}
    assert list(map(str, skipped)) == [f"labels.csv:2: it has no `{column}`"]


def test_rows_of_steps_under_an_unknown_name_are_not_first_errors():
    Path("labels.csv").write_text("id,Schritt,label\na,1,1\na,3,1\n")
    with pytest.raises(MisstepError, match=r"labels\.csv:3: .* name that column `step`"):
        read_labels(["labels.csv"])


@pytest.mark.parametrize("first", [0, 1])
def test_steps_that_are_counted_are_refused_whole(first):
    turn = [user("Hi"), say("Hello")]
    write_jsonl("log.jsonl", [{"id": "a", "messages": turn}, {"id": "b", "messages": turn * 3}])
    cli("grade", "log.jsonl", "--out", "run")
    rows = [f"a,{first},1", *(f"b,{first + count},1" for count in range(3))]
    Path("labels.csv").write_text("\n".join(["id,step,label", *rows]))
    for command in (
        "score run --labels labels.csv",
        "labels import labels.csv --into run --labeller Ann --by person",
    ):
        done = cli(*command.split())
        assert done.returncode == 2
        assert f"labels.csv:{2 + first}: " in done.stderr
        assert "seem to count steps" in done.stderr
    assert not Path("run/review.sqlite").exists()


def test_a_label_on_no_step_is_warned_of():
    write_jsonl("judge.jsonl", [{"id": "a", "step_labels": {"1": 1, "3": 1, "5": 1}}])
    Path("labels.csv").write_text("id,step,label\na,1,1\na,2,1\na,5,1")
    done = cli("score", "judge.jsonl", "--labels", "labels.csv")
    assert "labels.csv:2: 'a' has a label for 2, but its steps are 1, 3, 5" in done.stderr


def test_an_accent_written_apart_is_the_same_id():
    Path("labels.csv").write_bytes("id,step,label\ncaf\u00e9,1,1\ncafe\u0301,3,0".encode())
    assert read_labels(["labels.csv"])["caf\u00e9"].step_labels == {1: 1, 3: 0}


def test_an_empty_prediction_in_a_table_is_a_failure_not_a_gap():
    Path("judge.csv").write_text("id,prediction\na,0\nb,\n")
    (judge,) = read_judges(["judge.csv"])
    assert [verdict.status for verdict in judge.verdicts.values()] == ["done", "unscored"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8"])
@pytest.mark.parametrize("name", ["café", "€5", "„Spaß“", "ÀÉÎÕÜ"])
def test_a_very_short_table_is_not_misread(name, encoding):
    Path("t.csv").write_bytes(f"id,step,label\r\n{name},1,1\r\n".encode(encoding))
    assert list(read_labels(["t.csv"])) == [name]
    assert read_sheet(Path("t.csv")).rows[0].cells == [name, "1", "1"]
