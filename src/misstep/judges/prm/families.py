"""The families of reward models: how to recognise each, load it, and write its input.

Each input follows its authors' public code, as a model's scores mean something
only in the format that it was trained on. A new one is an entry in `FAMILIES`.
"""

import re
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from msgspec import Struct

from misstep.core.errors import FatalServiceError, MisstepError
from misstep.judges.prm.layouts import Chat, Layout, Marked, Replied, Separated, Text
from misstep.judges.prm.solution import Solution
from misstep.models.local import Checkpoint, libraries

_QWEN_MARKER = "<extra_0>"
# The model was trained under exactly this.
_QWEN_SYSTEM = r"Please reason step by step, and put your final answer within \boxed{}."

_SHEPHERD_MARKER = "ки"
_OWN_NUMBER = re.compile(r"\AStep \d+: *")


class Family(Struct, frozen=True, kw_only=True):
    name: str
    """As `--prm-family` takes it."""
    arrange: Callable[[Solution], Layout]
    load: Callable[[Checkpoint, Any], Any]
    """From a checkpoint and its tokenizer, a model whose first output is each token's logits."""
    classes: int = 2
    """Logits for each token. Two take a softmax, and one a sigmoid."""
    good: int = 1
    """The class that means a right step."""
    markers: tuple[str, ...] = ()
    architecture: str | None = None
    """How the architecture's name in `config.json` ends, if that tells the family."""
    weight: str | None = None
    """The name of a weight that only this family has."""
    named: str | None = None
    """A pattern for its models' names, which are all that a server or a plain head gives away."""

    def layout(self, solution: Solution, special_tokens: Iterable[str] = ()) -> Layout:
        return self.arrange(solution.defused([*self.markers, *special_tokens]))


def family_called(name: str) -> Family:
    if name not in FAMILIES:
        raise MisstepError(f"unknown --prm-family {name!r}: use one of {_CHOICES}")
    return FAMILIES[name]


def family_of_checkpoint(checkpoint: Checkpoint) -> Family:
    """What a checkpoint holds counts for more than what it is called."""
    architectures = checkpoint.settings.get("architectures") or []
    for family in FAMILIES.values():
        if family.architecture and any(a.endswith(family.architecture) for a in architectures):
            return family
    for family in FAMILIES.values():
        if family.weight and family.weight in checkpoint.weight_names:
            return family
    return family_of_name(checkpoint.name, str(checkpoint.settings.get("_name_or_path", "")))


def family_of_name(name: str, former_name: str = "") -> Family:
    # A path's last part says more than the folders above it.
    for clue in (name.rpartition("/")[2], name, former_name):
        for family in FAMILIES.values():
            if family.named and re.search(family.named, clue, re.IGNORECASE):
                return family
    raise FatalServiceError(
        f"cannot tell what kind of reward model {name} is. Give --prm-family, one of {_CHOICES}."
    )


def _arrange_qwen(solution: Solution) -> Marked:
    """Qwen2.5-Math-PRM: a marker after each step, and a two-layer head."""
    marked = "".join(step + _QWEN_MARKER for step in solution.steps)
    turns = {"system": _QWEN_SYSTEM, "user": solution.problem, "assistant": marked}
    chat = Chat([{"role": role, "content": content} for role, content in turns.items()])
    return Marked(chat, _QWEN_MARKER, len(solution.steps))


def _head_qwen(nn: Any, width: int) -> Any:
    return nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 2))


def _load_qwen(checkpoint: Checkpoint, tokenizer: Any) -> Any:
    return _with_head(checkpoint, "score", _head_qwen)


def _arrange_skywork(solution: Solution) -> Separated:
    """Skywork-o1-Open-PRM: a value head, read at the newline after each step."""
    return Separated(Text(solution.problem + "\n", start="bos"), solution.steps)


def _head_skywork(nn: Any, width: int) -> Any:
    return nn.Sequential(OrderedDict(summary=nn.Linear(width, 1)))


def _load_skywork(checkpoint: Checkpoint, tokenizer: Any) -> Any:
    return _with_head(checkpoint, "v_head", _head_skywork)


def _arrange_math_shepherd(solution: Solution) -> Marked:
    """Math-Shepherd: a language model that follows each marker with `+` or `-`."""
    lines = "\n".join(
        f"Step {number}: {_OWN_NUMBER.sub('', step)} {_SHEPHERD_MARKER}"
        for number, step in enumerate(solution.steps, start=1)
    )
    whole = Text(f"{solution.problem} {lines}", start="usual")
    return Marked(whole, f" {_SHEPHERD_MARKER}", len(solution.steps))


def _arrange_rlhflow(solution: Solution) -> Replied:
    """RLHFlow: a chat model that answers each step with `+` or `-`."""
    first, *others = solution.steps
    return Replied([f"{solution.problem} {first}", *others], reply="+")


def _arrange_token_classifier(solution: Solution) -> Separated:
    """A token classifier in the style of TRL's trainer, read at the newline after each step."""
    return Separated(Text(solution.problem, start="bos"), solution.steps)


def _load_token_classifier(checkpoint: Checkpoint, tokenizer: Any) -> Any:
    return checkpoint.model("AutoModelForTokenClassification")


def _with_head(checkpoint: Checkpoint, name: str, make_head: Callable[[Any, int], Any]) -> Any:
    """transformers' own backbone under a head that it does not know.

    The checkpoint's own code is a last resort, as it was written for an older transformers.
    `name` starts the head's weights' names. `make_head` takes `torch.nn` and the hidden size.
    """
    torch, transformers = libraries()
    kind = checkpoint.settings.get("model_type")
    head = {f"{name}.{weight}" for weight in make_head(torch.nn, 1).state_dict()}
    is_usual = kind in transformers.CONFIG_MAPPING and head <= checkpoint.weight_names
    if not is_usual and "AutoModel" in checkpoint.settings.get("auto_map", {}):
        checkpoint.require_trust()
        return checkpoint.model("AutoModel")
    backbone = transformers.MODEL_MAPPING[transformers.CONFIG_MAPPING[kind]]
    base: Any = next(c for c in backbone.__mro__ if c.__name__.endswith("PreTrainedModel"))

    class RewardModel(base):  # type: ignore[misc]
        def __init__(self, config: Any) -> None:
            super().__init__(config)
            self.add_module(self.base_model_prefix, backbone(config))
            self.add_module(name, make_head(torch.nn, config.hidden_size))
            self.post_init()

        def forward(self, **inputs: Any) -> tuple[Any]:
            return (self.get_submodule(name)(self.base_model(**inputs).last_hidden_state),)

    return checkpoint.model(RewardModel)


def _choosing_between(checkpoint: Checkpoint, tokenizer: Any, words: Sequence[str]) -> Any:
    """A language model that computes the logits of these words only, in this order."""
    torch, _ = libraries()
    tokens = [tokenizer.encode(word, add_special_tokens=False)[-1] for word in words]
    if len(set(tokens)) < len(tokens):
        raise FatalServiceError(f"{checkpoint.name} cannot tell {' from '.join(map(repr, words))}")
    model = checkpoint.model("AutoModelForCausalLM")
    whole = model.get_output_embeddings()
    narrow = torch.nn.Linear(whole.in_features, len(tokens), bias=whole.bias is not None)
    for name, weights in whole.named_parameters():
        setattr(narrow, name, torch.nn.Parameter(weights.detach()[tokens], requires_grad=False))
    model.set_output_embeddings(narrow)
    return model


_ALL = (
    Family(
        name="qwen",
        arrange=_arrange_qwen,
        load=_load_qwen,
        markers=(_QWEN_MARKER,),
        architecture="ForProcessRewardModel",
        named=r"qwen2\.5-math-(prm|7b-prm800k)",
    ),
    Family(
        name="skywork",
        arrange=_arrange_skywork,
        load=_load_skywork,
        classes=1,
        good=0,
        weight="v_head.summary.weight",
        named="skywork.*prm",
    ),
    Family(
        name="math-shepherd",
        arrange=_arrange_math_shepherd,
        load=partial(_choosing_between, words=(" +", " -")),
        good=0,
        markers=(_SHEPHERD_MARKER,),
        named="math.?shepherd",
    ),
    Family(
        name="rlhflow",
        arrange=_arrange_rlhflow,
        load=partial(_choosing_between, words=("+", "-")),
        good=0,
        named=r"rlhflow(?!.*\borm\b)|llama3\.1-8b-prm-",
    ),
    Family(
        name="token-classifier",
        arrange=_arrange_token_classifier,
        load=_load_token_classifier,
        architecture="ForTokenClassification",
    ),
)
FAMILIES = {family.name: family for family in _ALL}
_CHOICES = ", ".join(FAMILIES)
