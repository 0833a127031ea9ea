"""The model to be trained: a checkpoint under a new head, perhaps with LoRA."""

from pathlib import Path
from typing import Any

import msgspec

from misstep.core.errors import MisstepError
from misstep.core.labels import Neutral
from misstep.judges.prm.trained import (
    CONFIG_KEY,
    LOADER,
    MODEL_FORMAT,
    SMALLEST_WINDOW,
    Classifier,
    Encoding,
)
from misstep.models.local import Checkpoint, libraries, library
from misstep.training.reward.record import Settings

_USUAL_WINDOW = 1024


def tokenizer_of(checkpoint: Checkpoint) -> Any:
    tokenizer = checkpoint.tokenizer()
    if not tokenizer.is_fast:
        raise MisstepError(f"{checkpoint.name} has no fast tokenizer: name another --model")
    return tokenizer


def window_of(checkpoint: Checkpoint, tokenizer: Any, asked: int | None) -> int:
    # RoBERTa has two more positions than it can use, which only its tokenizer tells.
    most = min(filter(None, (checkpoint.window, tokenizer.model_max_length)))
    window = asked or min(most, _USUAL_WINDOW)
    if not SMALLEST_WINDOW <= window <= most:
        raise MisstepError(
            f"--context-window must be from {SMALLEST_WINDOW} to {most:,} for {checkpoint.name}"
        )
    return int(window)


def uses_bfloat16(checkpoint: Checkpoint) -> bool:
    torch, _ = libraries()
    return bool(checkpoint.device.type == "cuda" and torch.cuda.is_bf16_supported())


def untrained(checkpoint: Checkpoint, tokenizer: Any, settings: Settings) -> Classifier:
    torch, _ = libraries()
    torch.manual_seed(settings.seed % 2**64)
    names = ["-1", "0", "+1"] if settings.neutral is Neutral.KEEP else ["-1", "+1"]
    network = checkpoint.under_new_head(
        LOADER,
        id2label=dict(enumerate(names)),
        label2id={name: place for place, name in enumerate(names)},
        # Small updates vanish in half precision, so only frozen weights may have it.
        dtype="bfloat16" if settings.lora and uses_bfloat16(checkpoint) else "float32",
    )
    config = network.config
    config.use_cache = False
    encoding = Encoding(MODEL_FORMAT, settings.context_window)
    setattr(config, CONFIG_KEY, msgspec.to_builtins(encoding))
    if settings.lora:
        network = _with_lora(network, settings.lora)
    return Classifier(network.to(checkpoint.device), tokenizer)


def save(classifier: Classifier, settings: Settings, folder: Path) -> None:
    """As an ordinary model, with any LoRA merged into its weights."""
    if settings.lora:
        classifier.network = classifier.network.merge_and_unload()
    try:
        classifier.network.save_pretrained(folder)
        classifier.tokenizer.save_pretrained(folder)
    except Exception as error:  # noqa: BLE001 - on a full disk, each writer fails in its own way
        raise MisstepError(
            f"cannot write the model ({error}). The training is kept: run the same command again"
        ) from None


def head_of(network: Any) -> dict[str, Any]:
    """The layers above the pretrained body, by name."""
    whole = network.get_base_model() if hasattr(network, "get_base_model") else network
    return {
        name: part
        for name, part in whole.named_children()
        if part is not whole.base_model and list(part.parameters())
    }


def _with_lora(network: Any, rank: int) -> Any:
    torch, _ = libraries()
    peft = library("peft")
    kinds = (torch.nn.Linear, library("transformers.pytorch_utils").Conv1D)
    layers = {
        f"{network.base_model_prefix}.{name}": part
        for name, part in network.base_model.named_modules()
        if isinstance(part, kinds)
    }
    config = peft.LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=list(layers),
        modules_to_save=list(head_of(network)),
        fan_in_fan_out=any(isinstance(part, kinds[1]) for part in layers.values()),
    )
    adapted = peft.get_peft_model(network, config)
    for weights in adapted.parameters():
        if weights.requires_grad:
            weights.data = weights.data.float()
    return adapted
