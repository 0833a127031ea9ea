"""From a SPEC to a judge. Each kind is imported only when it is asked for."""

from pkgutil import resolve_name

from misstep.core.errors import MisstepError
from misstep.judges.base import Judge, JudgeOptions
from misstep.judges.custom import CustomJudge
from misstep.judges.user_code import may_name_object
from misstep.masking import Masker
from misstep.models.meter import Meter

# By the whole SPEC, or by its prefix with the colon. Any other SPEC names the user's own code.
_KINDS = {
    "builtin": "misstep.judges.builtin.judge:BuiltinJudge",
    "openai:": "misstep.judges.llm.judge:LlmJudge",
    "anthropic:": "misstep.judges.llm.judge:LlmJudge",
    "hf:": "misstep.judges.llm.judge:LlmJudge",
    "command:": "misstep.judges.llm.judge:LlmJudge",
    "prm:": "misstep.judges.prm.judge:PrmJudge",
    "panel:": "misstep.panels.judge:PanelJudge",
}
_DIAGNOSER = "misstep.judges.llm.diagnoser:Diagnoser"
_CRITIC = "misstep.judges.critic:CriticJudge"


def judge_class(spec: str, *, critic: bool | None = None) -> type[Judge]:
    kind = _KINDS.get("".join(spec.partition(":")[:2]))
    # A user's module named `command` was a judge before a program could be.
    if spec.startswith("command:") and may_name_object(spec):
        kind = None
    found: type[Judge] = resolve_name(kind) if kind else CustomJudge
    return resolve_name(_CRITIC) if critic and found.role == "chat" else found


def is_chat_model(spec: object) -> bool:
    return isinstance(spec, str) and judge_class(spec).role == "chat"


def load_judge(spec: object, options: JudgeOptions, meter: Meter) -> Judge:
    """`spec` is a SPEC, or a user's own function or object."""
    masker = Masker(options.mask)
    judge: Judge
    if isinstance(spec, str):
        _check(spec)
        kind = (
            resolve_name(_DIAGNOSER)
            if options.diagnoses
            else judge_class(spec, critic=options.critic)
        )
        judge = kind.load(spec, options, meter)
    else:
        judge = CustomJudge(spec)
    # A panel's members are loaded here too, so each is masked in its own way.
    if masker.is_on and judge.role != "panel":
        judge.masker = masker
    return judge


def _check(spec: str) -> None:
    prefix, _, argument = spec.partition(":")
    if spec.endswith(":") and spec in _KINDS:
        raise MisstepError(f"the judge {spec!r} names no model: write {spec}NAME")
    if spec not in _KINDS and not (prefix and argument):
        kinds = ", ".join(f"{kind}NAME" if kind.endswith(":") else kind for kind in _KINDS)
        raise MisstepError(f"unknown judge {spec!r}: use {kinds} or package.module:object")
