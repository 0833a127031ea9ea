"""Azure OpenAI: OpenAI's formats, with its own addresses, variables and header for the key."""

import os
import re
from urllib.parse import quote, unquote, urlsplit

from misstep.models.endpoint import Endpoint

_ADDRESS, _KEY, _TOKEN = "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"
_HOSTS = (
    "openai.azure.com",
    "openai.azure.us",
    "cognitiveservices.azure.com",
    "services.ai.azure.com",
)
_DEPLOYMENT = re.compile(r"(?<=/openai)/deployments/([^/]+)$")


def default_address() -> str | None:
    """Azure's, unless there is a key for OpenAI itself."""
    return None if _variable("OPENAI_API_KEY") else _variable(_ADDRESS)


def serves(endpoint: Endpoint) -> bool:
    return _is_resource(endpoint) or "/openai/deployments/" in endpoint.url


class AzureEndpoint(Endpoint):
    def __init__(self, url: str, given: Endpoint, model: str) -> None:
        """`given` is `url` as any other service would read it."""
        keys = (*([_TOKEN] if _variable(_TOKEN) else []), _KEY, "OPENAI_API_KEY")
        super().__init__(_completed(url, given, model), keys, "OPENAI_CUSTOM_HEADERS")
        if self.key_variable == _KEY:
            self.key_header = "api-key"
        named = _DEPLOYMENT.search(self.url)
        self.deployment = unquote(named[1]) if named else model

    def url_of(self, path: str) -> str:
        """Responses, files and batches belong to the resource, and not to a deployment."""
        return (self.url if path.endswith("/completions") else _DEPLOYMENT.sub("", self.url)) + path


def _is_resource(endpoint: Endpoint) -> bool:
    at_variable = f"{_variable(_ADDRESS).lower().partition('?')[0]}/"
    return endpoint.is_at(*_HOSTS) or at_variable.startswith(f"{endpoint.origin}/")


def _completed(url: str, given: Endpoint, model: str) -> str:
    """The API's base, from a resource's address or the whole target that Azure's portal shows."""
    parts = urlsplit(url.strip())
    path = re.sub("/(chat/completions|responses)$", "", parts.path.rstrip("/"))
    version = given.query.get("api-version") or _variable("OPENAI_API_VERSION")
    is_root = not path or path.endswith("/openai") or given.url == _variable(_ADDRESS).rstrip("/")
    if is_root and not (path.endswith("/v1") or _DEPLOYMENT.search(path)):
        is_dated = version[:1].isdigit()
        path = path.removesuffix("/openai") + "/openai/"
        path += f"deployments/{quote(model, safe='')}" if is_dated else "v1"
    query = parts.query
    if version and "api-version" not in given.query and _DEPLOYMENT.search(path):
        query = f"{query}&api-version={quote(version)}".lstrip("&")
    return parts._replace(path=path, query=query).geturl()


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
