"""From a SPEC to a judge. Each kind is imported only when it is asked for."""

from collections.abc import Callable

from misstep.core.errors import MisstepError
from misstep.judges.base import Judge, JudgeOptions
from misstep.judges.custom import CustomJudge, import_judge
from misstep.judges.masked import MaskedJudge
from misstep.masking import Masker
from misstep.models.meter import Meter


def _builtin(spec: str, options: JudgeOptions, meter: Meter) -> Judge:
    from misstep.judges.builtin import BuiltinJudge

    return BuiltinJudge(options)


def _llm(spec: str, options: JudgeOptions, meter: Meter) -> Judge:
    from misstep.judges.critic import CriticJudge
    from misstep.judges.llm import LlmJudge

    return (CriticJudge if options.critic else LlmJudge)(spec, options, meter)


def _prm(spec: str, options: JudgeOptions, meter: Meter) -> Judge:
    from misstep.judges.prm import PrmJudge

    return PrmJudge(spec, options, meter)


def _panel(spec: str, options: JudgeOptions, meter: Meter) -> Judge:
    from misstep.panels.judge import PanelJudge

    return PanelJudge(spec, options, meter)


# By the whole SPEC, or by its prefix with the colon.
_KINDS: dict[str, Callable[[str, JudgeOptions, Meter], Judge]] = {
    "builtin": _builtin,
    "openai:": _llm,
    "anthropic:": _llm,
    "hf:": _llm,
    "prm:": _prm,
    "panel:": _panel,
}


def is_chat_model(spec: str) -> bool:
    return _KINDS.get(spec.partition(":")[0] + ":") is _llm


def load_judge(spec: object, options: JudgeOptions, meter: Meter) -> Judge:
    """`spec` is a SPEC, or a user's own function or object."""
    masker = Masker(options.mask)
    judge = _load(spec, options, meter)
    # A panel's members are loaded here too, so each is masked in its own way.
    if not masker.is_on or (isinstance(spec, str) and spec.startswith("panel:")):
        return judge
    # The rules send nothing anywhere, and a mask could fail a schema that the real key meets.
    return MaskedJudge(judge, masker, may_see_secrets=spec == "builtin")


def _load(spec: object, options: JudgeOptions, meter: Meter) -> Judge:
    if not isinstance(spec, str):
        return CustomJudge(spec)
    prefix, colon, argument = spec.partition(":")
    if make := _KINDS.get(prefix + colon):
        if colon and not argument:
            raise MisstepError(f"the judge {spec!r} names no model: write {spec}NAME")
        return make(spec, options, meter)
    if prefix and argument:
        return import_judge(spec)
    kinds = ", ".join(f"{kind}NAME" if kind.endswith(":") else kind for kind in _KINDS)
    raise MisstepError(f"unknown judge {spec!r}: use {kinds} or package.module:object")
