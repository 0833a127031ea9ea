import pytest

import misstep
from misstep.labelling.exchange import exported, import_labels, labels_of
from misstep.labelling.records import StepLabel, run_digest
from misstep.labelling.sources import Source
from misstep.labelling.store import ReviewStore
from misstep.readers import parse_run
from tests.labels.reviews import as_json, grade, labelling, output, review, run
from tests.support import cli, parse_jsonl, read_jsonl, write_jsonl

pytestmark = pytest.mark.slow


def export(*arguments):
    return {line["record_id"]: line for line in parse_jsonl(output("labels", "export", *arguments))}


def take_in(path, *more, into="new", name="cy"):
    return cli("labels", "import", path, "--into", into, "--labeller", name, *more)


def test_an_export_has_final_labels_and_says_where_they_came_from(folder):
    lines = export(folder)
    assert list(lines) == ["agreed", "settled", "late-dispute", "mild-dispute", "doubted"]
    assert {line["labelled_by"] for line in lines.values()} == {"person"}
    settled, disputed, doubted = (lines[id] for id in ("settled", "late-dispute", "doubted"))
    assert settled["step_labels"] == {"1": 1, "3": -1, "5": 1}
    assert settled["misstep_review"]["steps"] == {"3": {"settled_by": "ann"}}
    assert (disputed["step_labels"], disputed["final_label"]) == ({"1": -1, "5": 1}, None)
    about = {"labellers": ["ann"], "sampled": "doubt", "suggested": True, "settled": False}
    assert about.items() <= doubted["misstep_review"].items()
    write_jsonl("export.jsonl", lines.values())
    scores = [as_json("score", folder, "--labels", each) for each in (folder, "export.jsonl")]
    assert scores[0]["judges"] == scores[1]["judges"]


def test_a_models_labels_never_become_a_persons(folder):
    [line] = export(folder, "--labeller", "OWL").values()
    assert line["labelled_by"] == "model"
    write_jsonl("owl.jsonl", [line])
    for path in ("owl.jsonl", folder / "verdicts.jsonl"):
        refused = take_in(path, "--by", "person")
        assert (refused.returncode, "a model's labels" in refused.stderr) == (2, True)
    assert take_in("owl.jsonl").returncode == 0
    assert "no person has finished them: 1" in cli("labels", "export", "new").stderr
    write_jsonl("silent.jsonl", [line | {"labelled_by": None}])
    assert "give --by" in take_in("silent.jsonl").stderr
    assert "cy is a model" in take_in("silent.jsonl", "--by", "person").stderr


def test_a_round_trip_loses_nothing_and_overwrites_nothing(tmp_path):
    own = labelling("cy", [-1, -1, 0], -1, sampled="doubt", note="odd", outcome_suggested=True)
    own.steps[3] = StepLabel(label=-1, cause=1, note="again \ud83d", suggested=True)
    before = export(review(tmp_path / "review", {"a": [own]}))
    write_jsonl("out.jsonl", before.values())
    assert take_in("out.jsonl").returncode == 0
    assert "Already there: 1" in take_in("out.jsonl").stdout
    write_jsonl("other.jsonl", [before["a"] | {"step_labels": {"1": 1, "3": 1, "5": 1}}])
    clash = take_in("other.jsonl")
    assert (clash.returncode, "which are kept" in clash.stderr) == (3, True)
    assert export("new") == before
    with ReviewStore.open(tmp_path / "new") as store:
        [(_, [back], _)] = store.reviewed()
    assert (back.steps, back.note, back.sampled) == (own.steps, "odd", "doubt")


def test_labels_alone_need_the_very_runs(folder, tmp_path):
    lines = export(folder, "--labels-only", "--random-only")
    assert "doubted" not in lines
    assert "messages" not in lines["agreed"]
    stray = {"record_id": "stray", "step_labels": {"0": 1}, "labelled_by": "person"}
    partial = stray | {"record_id": "partial", "step_labels": {"1": 1}}
    write_jsonl("alone.jsonl", [*lines.values(), stray, partial])
    assert take_in("alone.jsonl").returncode == 2
    assert not (tmp_path / "new").exists()
    grade("graded", [run("agreed"), run("settled", "Changed."), run("stray"), run("partial")])
    result = take_in("alone.jsonl", into="graded")
    assert result.returncode == 3
    for cause in ("other messages", "does not have the run", "message 0, which is not a step"):
        assert cause in result.stderr
    assert "unfinished" in result.stdout
    assert list(export("graded")) == ["agreed"]


def test_labels_alone_find_their_runs_in_the_logs_that_are_under_review(tmp_path):
    logs = write_jsonl(tmp_path / "logs.jsonl", [run("a").to_dict()])
    with ReviewStore.open(tmp_path / "new", create=True) as store:
        store.set_source(Source(logs))
    (tmp_path / "sheet.csv").write_text("record_id,step 1,step 3,step 5\na,1,0,-1\n")
    assert take_in("sheet.csv", "--by", "person").returncode == 0
    assert export("new")["a"]["step_labels"] == {"1": 1, "3": 0, "5": -1}


def test_a_newer_export_is_refused(folder):
    line = exported(labels_of(folder, None).runs["agreed"], labels_only=False)
    line["misstep_review"]["format"] = 2
    with pytest.raises(misstep.MisstepError, match="format 2"):
        misstep.score(folder, write_jsonl("newer.jsonl", [line]))


def test_the_benchmarks_own_records_come_back(data, tmp_path):
    samples = data / "agentprocessbench" / "shape-samples"
    import_labels([samples], tmp_path / "new", "NAME", "person", pytest.fail)
    originals = [line for file in sorted(samples.iterdir()) for line in read_jsonl(file)]
    runs = labels_of(tmp_path / "new", None).runs.values()
    assert originals
    for original, each in zip(originals, runs, strict=True):
        line = exported(each, labels_only=False)
        for name in ("data_source", "query_index", "sample_index", "step_labels", "final_label"):
            assert line[name] == original[name]
        back, first = parse_run(line), parse_run(original)
        assert (run_digest(back), back.tools) == (run_digest(first), first.tools)
        assert back.reference == first.reference


@pytest.mark.parametrize("graded", [True, False])
def test_labels_on_an_earlier_reading_are_exported_with_it_and_pass_to_no_other(tmp_path, graded):
    def read_as(text):
        runs = [run(id, text) for id in "abc"]
        if graded:
            return grade(folder, runs)
        write_jsonl(folder / "logs.jsonl", [each.to_dict() for each in runs])
        with ReviewStore.open(folder, create=True) as store:
            return store.set_source(Source(folder))

    def texts(*flags):
        lines = parse_jsonl(output("labels", "export", folder, *flags))
        return {line["messages"][0]["content"]: line["step_labels"]["1"] for line in lines}

    folder = tmp_path / "work"
    folder.mkdir()
    read_as("Go on.")
    done, begun = labelling("ann", [-1, 1, 1]), labelling("ann", [0], finished=False)
    review(folder, {"a": [done], "b": [done], "c": [begun]})
    read_as("New.")
    assert texts() == texts("--labeller", "ann") == {"Go on. a": -1, "Go on. b": -1}
    with ReviewStore.open(folder, create=True) as store:
        store.add(run("b", "New."), labelling("ann", [1, 1, 1]))
    assert texts() == {"Go on. a": -1, "New. b": 1}
    assert texts("--outdated") == {"Go on. a": -1, "Go on. b": -1}
    assert texts("--outdated", "--labeller", "ann") == texts("--outdated") | {"Go on. c": 0}

    told = cli("labels", "export", folder, "--labels-only", "--out", "alone.jsonl").stderr
    assert "as they were labelled: 1" in told
    assert "only --outdated writes: 1" in told
    write_jsonl("loose.jsonl", [{"record_id": id, "step_labels": {"1": 1}} for id in "ab"])
    for labels in (folder, "alone.jsonl"):
        card = as_json("score", "loose.jsonl", "--labels", labels)
        assert card["judges"][0]["overall"]["runs"] == 1
    output("labels", "export", folder, "--out", "whole.jsonl")
    card = as_json("score", grade("again", misstep.read("whole.jsonl")), "--labels", "whole.jsonl")
    assert card["judges"][0]["overall"]["runs"] == 2
