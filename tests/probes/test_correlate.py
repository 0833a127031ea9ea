"""`misstep probe correlate`, and tables as spreadsheets save them."""

import json
from pathlib import Path

import pytest
from scipy import stats

from misstep.core.errors import MisstepError
from misstep.probes.outcomes import match_names, read_outcomes
from tests.browser import chromium, watched_page
from tests.probes.scripted import base_model, item, probe, write_choices
from tests.support import cli

AGENT = [10, 25, 20, 40, 55]
SHORT = [0.2, 0.3, 0.35, 0.5, 0.6]
LONG = [0.5, 0.1, 0.6, 0.2, 0.3]


def outcomes(content, target=None):
    Path("t.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_outcomes(Path("t.csv"), target, lambda skipped: pytest.fail(str(skipped)))


def test_probes_stand_beside_their_rivals():
    Path("results").mkdir()
    for n, scores in enumerate([*zip(SHORT, LONG, strict=True), (0.1, 0.1)]):
        names = ("env_setup/plan", "issue_fix/plan")
        tasks = {name: {"n": 50, "score": s} for name, s in zip(names, scores, strict=True)}
        results = {"model": f"hf:lab/Fir-{n}-Base", "tasks": tasks}
        Path(f"results/{n}.json").write_text(json.dumps(results))
    rows = [f"fir {n},{2**n}B,{'' if n == 2 else 60 - n},{AGENT[n]}%" for n in range(5)]
    Path("t.csv").write_text("\n".join(["Model,Size,MMLU,SWE-bench", *rows, "Oak,1B,1,1%"]))

    done = cli("probe", "correlate", "results", "--scores", "t.csv", "--json", "--html", "c.html")
    found = json.loads(done.stdout)
    assert done.returncode == 3
    assert (found["unmatched_results"], found["unmatched_rows"]) == (["hf:lab/Fir-5-Base"], ["Oak"])
    assert "5 models are too few" in done.stderr
    predictors = {each["name"]: each for each in found["predictors"]}
    for name, values in {
        "software engineering": [(a + b) / 2 for a, b in zip(SHORT, LONG, strict=True)],
        "software engineering without long-context tasks": SHORT,
        "Size": [1, 2, 4, 8, 16],
        "log10 of Size": [0, 1, 2, 3, 4],
    }.items():
        expected, ours = stats.pearsonr(values, AGENT), predictors[name]
        assert ours["pearson"]["value"] == pytest.approx(expected.statistic)
        assert ours["pearson"]["interval"] == pytest.approx(
            expected.confidence_interval(), abs=1e-5
        )
        assert ours["spearman"]["value"] == pytest.approx(stats.spearmanr(values, AGENT).statistic)
    assert (predictors["MMLU"]["n"], predictors["MMLU"]["spearman"]["value"]) == (
        4,
        pytest.approx(-1),
    )
    with chromium() as browser, watched_page(browser) as page:
        page.goto(Path("c.html").resolve().as_uri())
        scatter = page.locator("figure", has=page.get_by_role("heading", name="MMLU"))
        assert scatter.locator(".point").count() == 4


def test_the_checkpoints_of_one_run_are_models():
    with base_model(lambda prompt, name: "A)" if item(prompt) < len(name) else "B)") as server:
        probe(server, write_choices(4), models=("a", "bb", "cccc"))
    Path("t.csv").write_text("name,later\na,1\nbb,2\ncccc,4\n")
    done = cli("probe", "correlate", "run", "--scores", "t.csv")
    assert done.returncode == 0
    assert done.stdout.splitlines()[2].split() == ["all", "tasks", "probes", "3", "1.00", "1.00"]
    Path("t.csv").write_text("name,later\na,1\nbb,2\nc,4\n")
    few = cli("probe", "correlate", "run", "--scores", "t.csv")
    assert (few.returncode, "at least 3 models" in few.stderr) == (2, True)
    assert "openai:cccc" in few.stderr


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffModel,Size,Score\r\nÉcume,7B,41.5\r\nb,360M,8\r\n",
        "Model\tSize\tScore\nÉcume\t7 B\t41,5 %\nb\t0,36B\t8 %".encode("utf-16"),
        "Our models, 2025;;\n;;\nModel;Size;Score\n\nÉcume;7B;41,5\n;;\nb;360M;8\n".encode(
            "cp1252"
        ),
        'sep=,\n,Model,Size,Score\n0,Écume,"7,000,000,000","41,5"\n1,b,3.6E+08,8\nA footnote',
        ",Size,Score,\rÉcume,7b,41.5%,\rb,360m,8%,\r",
    ],
    ids=["BOM", "UTF-16", "title", "row numbers", "no name"],
)
def test_spreadsheet_forms_read_alike(content):
    assert outcomes(content) == (
        ["Écume", "b"],
        "Score",
        {"Size": [7e9, 3.6e8], "Score": [41.5, 8]},
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("m;s\na;1,234\nb;2,345", "t.csv:2: '1,234' in 's' may hold a decimal mark"),
        ("m,s\na,41%\nb,0.5", "t.csv:3: .* fraction or a percentage"),
        ("m,s\na,7B\nb,13", "t.csv:3: .* has no unit"),
        ("m,s\na,41,5\nb,8,5", "t.csv:2: it has more cells"),
        ("a,41\nb,8", "expected a header"),
        ("m,s,s\na,1,2", "two columns"),
        (b"PK\x03\x04", "save its sheet as CSV"),
    ],
)
def test_an_unclear_table_is_refused(content, words):
    with pytest.raises(MisstepError, match=words):
        outcomes(content)


def test_the_target_can_be_named():
    assert outcomes("m,Agent,Other\na,1,2", "other").target == "Other"
    with pytest.raises(MisstepError, match="Agent, Other"):
        outcomes("m,Agent,Other\na,1,2", "m")


def test_a_name_that_could_be_two_models_matches_neither():
    models = [["hf:x/Fir-1.7B"], ["hf:x/Oak"], ["hf:y/Oak"], ["hf:x/Elm"], ["hf:y/Elm"]]
    assert match_names(models, ["Fir-17B", "fir 1.7b instruct", "Oak", "y/elm"]) == {0: 1, 4: 3}
