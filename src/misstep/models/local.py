"""A Hugging Face checkpoint, run in this process. Nothing heavy is imported until it is needed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from msgspec import Struct

from misstep.core.errors import FatalServiceError, MisstepError, missing_extra
from misstep.core.jsonio import digest, loads

_INSTALL = missing_extra("a local model needs torch and transformers", "local")
_WINDOW_FIELDS = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
_QUIET = {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # Left on, it asks the Hub to convert old weights, from a thread of its own.
    "DISABLE_SAFETENSORS_CONVERSION": "1",
}


def libraries() -> tuple[Any, Any]:
    """torch and transformers, without telemetry, warnings or progress bars."""
    _prepare()
    torch, transformers = _imported("torch"), _imported("transformers")
    if "TRANSFORMERS_VERBOSITY" not in os.environ:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
    return torch, transformers


def library(name: str) -> Any:
    """Another library of the same extra."""
    libraries()
    return _imported(name)


def _imported(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise FatalServiceError(f"{_INSTALL} ({error})") from None


def _prepare() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise FatalServiceError(_INSTALL)
    for name, value in _QUIET.items():
        os.environ.setdefault(name, value)


class LocalModel(Struct, frozen=True):
    """How a local model was run. Results record it, and none is keyed on it."""

    model: str
    revision: str
    """The Hub's commit, or a digest of the sizes and dates of a folder's files."""
    dtype: str
    batch_size: int


class Checkpoint:
    """A folder or a name on the Hub. Making one loads nothing; a failure to load is fatal."""

    def __init__(
        self, name: str, *, trust_remote_code: bool = False, device: str | None = None
    ) -> None:
        _prepare()
        path = Path(name).expanduser()
        self.is_folder = path.is_dir()
        if not self.is_folder and (path.exists() or name.startswith(("/", ".", "~"))):
            raise MisstepError(f"{name} is not a model's folder. Name one that holds config.json.")
        self.name = str(path.resolve()) if self.is_folder else name
        self.trust_remote_code = trust_remote_code
        self._device = device

    @cached_property
    def fingerprint(self) -> dict[str, Any]:
        """Changes when the checkpoint does, and reads no weights."""
        folder = self.folder
        if self.is_folder:
            stats = {file.name: file.stat() for file in folder.iterdir() if file.is_file()}
            stamps = {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}
            revision = digest(stamps)[:16]
        else:
            revision = folder.name  # The Hub's cache names it after the commit.
        return {"model": self.name, "revision": revision, "own_code": self.trust_remote_code}

    def as_run(self, batch_size: int, dtype: str | None = None) -> LocalModel:
        """Reads no weights. A named device is not tried, since only a worker may have it."""
        dtype = dtype or _dtype_on(self._device or self.device.type)
        if dtype == "auto":
            dtype = self.settings.get("dtype") or self.settings.get("torch_dtype") or dtype
        return LocalModel(self.name, self.fingerprint["revision"], str(dtype), batch_size)

    @cached_property
    def folder(self) -> Path:
        """Where `config.json` is. A Hub model's other files arrive as they are loaded."""
        if self.is_folder:
            if not Path(self.name, "config.json").is_file():
                raise FatalServiceError(f"{self.name} is not a model: it has no config.json")
            return Path(self.name)
        hub = import_module("huggingface_hub")
        try:
            return Path(hub.hf_hub_download(self.name, "config.json")).parent
        except Exception as error:  # noqa: BLE001 - the Hub's client has no common base error
            raise FatalServiceError(
                f"{self.name} is not a folder, and the Hugging Face Hub did not give it: "
                f"{_first_line(error)}. Check the name; a gated model needs HF_TOKEN."
            ) from None

    @cached_property
    def settings(self) -> dict[str, Any]:
        """`config.json` as plain data, which runs none of the checkpoint's code."""
        with self.loading():
            return dict(loads((self.folder / "config.json").read_bytes()))

    @cached_property
    def weight_names(self) -> frozenset[str]:
        """Read from an index or a header, with no tensor loaded."""
        torch, _ = libraries()
        with self.loading():
            for name in ("model.safetensors", "pytorch_model.bin"):
                if index := self._file(f"{name}.index.json"):
                    return frozenset(loads(index.read_bytes())["weight_map"])
                if (file := self._file(name)) and file.suffix == ".bin":
                    return frozenset(torch.load(file, map_location="meta", weights_only=True))
                if file:
                    with import_module("safetensors").safe_open(file, "pt") as weights:
                        return frozenset(weights.keys())
        raise FatalServiceError(f"{self.name} has no model.safetensors or pytorch_model.bin")

    @cached_property
    def device(self) -> Any:
        """The one that was asked for, or else a GPU where there is one."""
        torch, _ = libraries()
        found = (
            torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
        )
        try:
            return torch.zeros(1, device=self._device or found or "cpu").device
        except (RuntimeError, AssertionError, ImportError) as error:
            raise FatalServiceError(
                f"cannot use --device {self._device or found}: {_first_line(error)}"
            ) from None

    @cached_property
    def window(self) -> int | None:
        config = self.config().get_text_config()
        return next(filter(None, (getattr(config, name, None) for name in _WINDOW_FIELDS)), None)

    @property
    def usual_dtype(self) -> str:
        return _dtype_on(self.device.type)

    def config(self) -> Any:
        return self._load("AutoConfig")

    def tokenizer(self) -> Any:
        _, transformers = libraries()
        kind = self.settings.get("model_type")
        if kind not in transformers.CONFIG_MAPPING:
            return self._load("AutoTokenizer")
        # Left to itself, it would run a trusted checkpoint's old code only to learn the kind.
        with self.loading():
            config = transformers.CONFIG_MAPPING[kind].from_dict(dict(self.settings))
        config.name_or_path = self.name
        return self._load("AutoTokenizer", config=config)

    def model(self, loader: Any = "AutoModelForCausalLM", **options: Any) -> Any:
        """The model on its device, ready to run. `loader` is a class, or its name in transformers.

        Weights that the checkpoint lacks are an error, where transformers would make them up.
        """
        options.setdefault("dtype", self.usual_dtype)
        model, report = self._load(loader, output_loading_info=True, **options)
        if missing := sorted(report["missing_keys"]):
            # transformers falls back on a class of its own when the checkpoint's may not run.
            if isinstance(loader, str) and loader in self.settings.get("auto_map", {}):
                self.require_trust()
            raise FatalServiceError(
                f"{self.name} is not a {type(model).__name__}: it has no weights for "
                f"{', '.join(missing[:4])}{' and more' if missing[4:] else ''}"
            )
        with self.loading():
            return model.to(self.device).eval()

    def under_new_head(self, loader: str, **options: Any) -> Any:
        """The model to train, on the CPU. Only its head may be missing, or of another size."""
        model, report = self._load(
            loader, output_loading_info=True, ignore_mismatched_sizes=True, **options
        )
        made_up = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
        body = f"{model.base_model_prefix}."
        if lost := sorted(n for n in made_up if n.startswith(body)):
            raise FatalServiceError(f"{self.name} has no fitting weights for {lost[0]}")
        return model

    def require_trust(self) -> None:
        if not self.trust_remote_code:
            raise FatalServiceError(
                f"{self.name} needs code of its own, which would run with all your rights. "
                "Read that code, and if you trust it add --trust-remote-code."
            ) from None

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Turn whatever goes wrong inside into one error that stops the job."""
        try:
            yield
        except FatalServiceError:
            raise
        except Exception as error:  # noqa: BLE001 - files and code from anywhere fail in any way
            if "trust_remote_code" in str(error):
                self.require_trust()
            raise FatalServiceError(f"cannot load {self.name}: {_first_line(error)}") from None

    def _file(self, name: str) -> Path | None:
        if self.is_folder:
            return self.folder / name if (self.folder / name).is_file() else None
        hub = import_module("huggingface_hub")
        try:
            return Path(hub.hf_hub_download(self.name, name, revision=self.folder.name))
        except hub.errors.EntryNotFoundError:
            return None

    def _load(self, loader: Any, **options: Any) -> Any:
        _, transformers = libraries()
        if isinstance(loader, str):
            loader = getattr(transformers, loader)
        source = self.folder if self.is_folder else self.name
        # Pinned, so that what runs is what the fingerprint names.
        pinned = {} if self.is_folder else {"revision": self.folder.name}
        with self.loading():
            # Never None, at which transformers would ask on the terminal.
            trust = bool(self.trust_remote_code)
            return loader.from_pretrained(source, trust_remote_code=trust, **pinned, **options)


def _dtype_on(device: str) -> str:
    # Most processors are slow at half precision.
    return "float32" if device.startswith("cpu") else "auto"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0].rstrip(".")[:300] or type(error).__name__
