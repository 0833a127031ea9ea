"""Wire formats. A new back end is one file, and a line in each table here."""

from pkgutil import resolve_name

from misstep.core.errors import MisstepError
from misstep.models.backends.base import Backend
from misstep.models.chat import Settings

BACKENDS = {
    "openai": "misstep.models.backends.openai:OpenAIChat",
    "anthropic": "misstep.models.backends.anthropic:AnthropicMessages",
}
VARIABLES = {"openai": ("OPENAI_", "AZURE_OPENAI_"), "anthropic": ("ANTHROPIC_",)}
"""Prefixes of the environment variables that each reads."""


def load_backend(spec: str, settings: Settings) -> Backend:
    kind, _, model = spec.partition(":")
    if kind not in BACKENDS or not model.strip():
        forms = " or ".join(f"{name}:MODEL" for name in BACKENDS)
        raise MisstepError(f"{spec!r} does not name a model. Write {forms}.")
    backend: Backend = resolve_name(BACKENDS[kind])(model, settings)
    return backend
