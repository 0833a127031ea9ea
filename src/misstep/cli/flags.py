"""Flags that several commands share, so that each means one thing."""

import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from typer import Argument, Option

from misstep.core.errors import MisstepError
from misstep.core.labels import Neutral
from misstep.judges.base import JudgeOptions, masking_from
from misstep.judges.rules import rulebook_from

if TYPE_CHECKING:
    from misstep.readers.selection import Selection

Inputs = Annotated[
    list[str], Argument(metavar="INPUT", help="Files, folders, or - for standard input.")
]
InputFormat = Annotated[
    str | None, Option("--format", metavar="NAME", help="The input's format, if not detected.")
]
JudgeSpec = Annotated[
    str,
    Option(
        "--judge",
        metavar="SPEC",
        help="builtin, openai:MODEL (any compatible server), anthropic:MODEL, "
        "hf:NAME_OR_PATH (a local chat model), 'command:PROGRAM ARG...' (any program as the "
        "model), prm:NAME_OR_PATH (a process reward model), panel:FILE, or package.module:object.",
    ),
]
Concurrency = Annotated[
    int, Option(min=1, metavar="N", help="Runs or questions worked on at once.")
]
MaxCost = Annotated[
    float | None, Option(min=0, metavar="USD", help="Stop before spending more than this.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Estimate tokens and cost; call no model.")]
Fresh = Annotated[bool, Option("--fresh", help="Do again what the folder already holds.")]
Report = Annotated[bool, Option(help="Write report.html.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Markdown = Annotated[Path | None, Option(metavar="FILE", help="Also write a Markdown summary.")]
Junit = Annotated[Path | None, Option(metavar="FILE", help="Also write JUnit XML.")]
BreakDown = Annotated[
    list[str] | None,
    Option(
        "--by",
        metavar="FIELD",
        help="Break the totals down by model, dataset, task or a field of meta. Repeatable.",
    ),
]
Seed = Annotated[int, Option(min=0, metavar="N", help="For all that is random.")]
_LABELS = Option(
    metavar="PATH", help="Labels alone, whole labelled runs, or a review folder. Repeatable."
)
Labels = Annotated[list[Path], _LABELS]
OptionalLabels = Annotated[list[Path] | None, _LABELS]
RandomOnly = Annotated[
    bool | None,
    Option("--random-only/--no-random-only", help="Use only runs that a review drew at random."),
]
Verdicts = Annotated[
    list[str],
    Argument(
        metavar="VERDICTS",
        help="One for each judge: a file, a run folder or a folder of prediction files.",
    ),
]
OneJudge = Annotated[
    str, Argument(metavar="VERDICTS", help="A file, a run folder or a folder of prediction files.")
]
Html = Annotated[Path | None, Option(metavar="FILE", help="Also write a page with plots.")]
OnlyPredicted = Annotated[
    bool, Option("--only-predicted", help="Leave out labelled runs that have no prediction.")
]
_THRESHOLD = "A step that scores under this is an error."
Threshold = Annotated[
    float | None, Option(metavar="SCORE", help=f"{_THRESHOLD}  [default: each judge's own]")
]
TuneOn = Annotated[
    str | None, Option(metavar="SUBSET", help="Choose each judge's threshold on this subset.")
]
ProbeData = Annotated[
    Path | None,
    Option("--data", metavar="PATH", help="A question set.  [default: the downloaded APTBench]"),
]
ProbeTasks = Annotated[
    list[str] | None, Option("--task", metavar="NAME", help="A task or a group. Repeatable.")
]
NeutralSteps = Annotated[
    Neutral | None,
    Option(
        "--neutral",
        help="A step labelled 0 keeps a value of its own, counts as good or as bad, or is skipped "
        "(it stays as context, with no label).",
    ),
]
TestShare = Annotated[
    float, Option(min=0, max=1, metavar="SHARE", help="Hold out about this share of the tasks.")
]
VerdictsAsLabels = Annotated[
    str | None,
    Option("--verdicts", metavar="VERDICTS", help="Take the labels from this judge's verdicts."),
]
Device = Annotated[
    str | None,
    Option(metavar="NAME", help="For a local model: cpu, cuda:1, mps.  [default: a GPU]"),
]
TrustRemoteCode = Annotated[
    bool | None, Option("--trust-remote-code", help="Let a local checkpoint's own code run.")
]


class _Maker(StrEnum):
    person = "person"
    model = "model"


By = Annotated[_Maker | None, Option(help="Who made the labels, if the files do not say.")]


def _patterns(flag: str, meaning: str) -> Any:
    help = f"Tools that {meaning}, for the built-in judge. A glob; repeatable."
    return Annotated[list[str] | None, Option(flag, metavar="PATTERN", help=help)]


def _optional(kind: Any, metavar: str, help: str) -> Any:
    return Annotated[kind | None, Option(metavar=metavar, help=help)]


_MASK_FLAGS = {
    "mask": Annotated[
        list[str] | None,
        Option(metavar="PATTERN", help="Also mask this regular expression's matches. Repeatable."),
    ],
    "no_mask": Annotated[bool | None, Option("--no-mask", help="Do not mask keys and tokens.")],
}
_JUDGE_FLAGS = {
    "base_url": _optional(str, "URL", "The model service's address."),
    "rubric": _optional(Path, "FILE", "A template to use in place of the built-in rubric."),
    "votes": _optional(int, "K", "Sample K verdicts, and give vote shares as probabilities."),
    "context_window": _optional(int, "TOKENS", "The model's window, if the service does not say."),
    "max_tokens": _optional(int, "TOKENS", "The cap on a reply, thinking included."),
    "temperature": _optional(float, "T", "Sent only when set."),
    "reasoning_effort": _optional(str, "LEVEL", "Sent only when set."),
    "deadline": _optional(float, "SECONDS", "For one request with its retries.  [default: 600]"),
    "price": _optional(str, "IN,OUT", "US dollars for a million input and output tokens."),
    "cache": Annotated[
        bool | None, Option("--cache/--no-cache", help="Keep and reuse replies.  [default: cache]")
    ],
    "critic": Annotated[
        bool | None,
        Option("--critic/--no-critic", help="Ask a chat model only for the first wrong step."),
    ],
    "threshold": _optional(float, "SCORE", f"{_THRESHOLD}  [default: 0.5]"),
    "prm_family": _optional(str, "NAME", "A reward model's family, if it is not detected."),
    "trust_remote_code": TrustRemoteCode,
    "device": Device,
    "batch_size": _optional(int, "N", "The most texts that a local model reads at once."),
    "read_tools": _patterns("--read-tool", "change nothing"),
    "write_tools": _patterns("--write-tool", "change what can be changed back"),
    "irreversible_tools": _patterns("--irreversible-tool", "do what cannot be undone"),
    **_MASK_FLAGS,
}
_CHAT_FLAGS = (
    "base_url max_tokens temperature reasoning_effort deadline price cache trust_remote_code "
    "device mask no_mask"
)
_MODEL_FLAGS = "base_url context_window deadline price cache trust_remote_code device batch_size"
_BASE_MODEL_FLAGS = {name: _JUDGE_FLAGS[name] for name in _MODEL_FLAGS.split()} | {
    "dtype": _optional(str, "NAME", "For a local model: float32, bfloat16 or float16.")
}


def _parse_price(text: str) -> tuple[float, float]:
    try:
        prompt, reply = map(float, text.split(","))
    except ValueError:
        prompt = reply = -1
    if not (prompt >= 0 and reply >= 0):
        raise MisstepError(f"--price {text!r}: give two prices, input then output, as in 1.25,10")
    return prompt, reply


def _model_options(**given: Any) -> dict[str, Any]:
    if "price" in given:
        given["price"] = _parse_price(given["price"])
    return given


def _judge_options(**given: Any) -> JudgeOptions:
    return JudgeOptions.from_keywords(_model_options(**given))


class ScoreOutputs(NamedTuple):
    json: bool = False
    diagnose: bool = False
    html: Path | None = None
    csv: Path | None = None
    markdown: Path | None = None
    latex: Path | None = None


_SCORE_OUTPUT_FLAGS = {
    "json": Json,
    "diagnose": Annotated[
        bool, Option("--diagnose", help="Add the diagnoses, which JSON and HTML always have.")
    ],
    "html": Html,
    "csv": _optional(Path, "FILE", "Also write CSV."),
    "markdown": Markdown,
    "latex": _optional(Path, "FILE", "Also write LaTeX tables."),
}


_BATCH_FLAG = {
    "batch": Annotated[
        bool | None,
        Option(
            "--batch/--no-batch",
            help="Use the service's batches, at half price. Run again to collect.",
        ),
    ]
}
_REQUEST_FILE_FLAGS = {
    "write_requests": Annotated[
        Path | None,
        Option(metavar="FILE", help="Call nothing: write the requests in OpenAI's batch form."),
    ],
    "read_replies": Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="Call nothing: take replies from a batch's output. Repeatable."
        ),
    ],
}
_RAY_FLAGS = {
    "ray": Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="Spread the work over a Ray cluster: HOST:PORT, auto, or local to start one.",
        ),
    ],
    "ray_workers": Annotated[
        int | None,
        Option(min=1, metavar="N", help="Each loads the model once.  [default: as many as fit]"),
    ],
}


_SINCE_FLAG = {
    "since": _optional(
        str, "WHEN", "Only the log files changed since then: 12h, 7d, 2w, or a date as 2026-04-01."
    ),
}
_OUTCOME_FLAGS = {
    "outcomes": _optional(
        Path, "PATH", "Outcomes by run, log file or task: CSV, JSONL or SWE-bench's reports."
    ),
    "pass_threshold": _optional(
        float, "SCORE", "A run passes if its reward is at least this.  [default: 1]"
    ),
}
_TOOLS_FLAG = {
    "tools": _optional(Path, "FILE", "Tool definitions, as JSON, for runs whose log lacks them.")
}
_RULES_FLAGS = {
    "rules": _optional(Path, "FILE", "A rules file, checked beside the judge."),
    "rule": Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="A rule or a question in words, for an LLM judge. Repeatable."),
    ],
}
_CHOICE_FLAGS = {
    "where": _optional(
        str,
        "EXPRESSION",
        "Only the runs for which this CEL is true, over outcome, model, dataset, date, task and "
        "meta.FIELD.",
    ),
    "sample": Annotated[
        int | None, Option(min=1, metavar="N", help="Only N runs, drawn at random.")
    ],
    "limit": Annotated[int | None, Option(min=1, metavar="N", help="Only the first N runs.")],
    "seed": Annotated[int | None, Option(min=0, metavar="N", help="For --sample.  [default: 0]")],
}


def _selection(**given: Any) -> "Selection":
    from misstep.readers.selection import Selection

    return Selection(**given)


class FlagGroup(NamedTuple):
    flags: dict[str, Any]
    build: Callable[..., Any]
    """Makes one value from the flags that were given."""


JUDGE_OPTIONS = FlagGroup(_JUDGE_FLAGS, _judge_options)
CHAT_OPTIONS = FlagGroup({name: _JUDGE_FLAGS[name] for name in _CHAT_FLAGS.split()}, _judge_options)
BASE_MODEL_OPTIONS = FlagGroup(_BASE_MODEL_FLAGS, _model_options)
MASKING = FlagGroup(_MASK_FLAGS, masking_from)
_DIAGNOSIS_FLAGS = f"{_CHAT_FLAGS} context_window read_tools write_tools irreversible_tools"
DIAGNOSIS_OPTIONS = FlagGroup(
    {name: _JUDGE_FLAGS[name] for name in _DIAGNOSIS_FLAGS.split()}, _judge_options
)
SCORE_OUTPUTS = FlagGroup(_SCORE_OUTPUT_FLAGS, ScoreOutputs)
SINCE_AND_OUTCOMES = FlagGroup(_SINCE_FLAG | _OUTCOME_FLAGS, _selection)
SELECTION = FlagGroup(_SINCE_FLAG | _OUTCOME_FLAGS | _TOOLS_FLAG | _CHOICE_FLAGS, _selection)
RULES = FlagGroup(_RULES_FLAGS, rulebook_from)
REQUEST_FILES = FlagGroup(_REQUEST_FILE_FLAGS, dict)
BATCH = FlagGroup(_BATCH_FLAG | _REQUEST_FILE_FLAGS, dict)
RAY = FlagGroup(_RAY_FLAGS, dict)
EXECUTOR = FlagGroup(_BATCH_FLAG | _REQUEST_FILE_FLAGS | _RAY_FLAGS, dict)

Command = Callable[..., None]


def with_flags(**groups: FlagGroup) -> Callable[[Command], Command]:
    """Replace each named parameter of a command with a group's flags."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            for name, (flags, build) in groups.items():
                given = {flag: value for flag in flags if (value := values.pop(flag)) is not None}
                values[name] = build(**given)
            command(**values)

        own = inspect.signature(command).parameters.values()
        parameters = [each for each in own if each.name not in groups] + [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
            for group in groups.values()
            for name, flag in group.flags.items()
        ]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate
