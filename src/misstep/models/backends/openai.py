"""OpenAI's chat completions, and the many servers that imitate them.

A request with tools goes to the Responses API instead, at OpenAI and wherever chat refuses it.
"""

import math
import os
import re
from typing import Any, ClassVar

from misstep.core.jsonio import count, dig, dumps, printable
from misstep.models.backends import azure, responses
from misstep.models.backends.base import (
    Backend,
    declared,
    joined_text,
    objects,
    read_call,
    sendable_arguments,
)
from misstep.models.chat import ChatRequest, Ending, Reply, Settings, Turn
from misstep.models.endpoint import Endpoint
from misstep.models.failures import Failure, Kind
from misstep.models.tokens import Usage

_ACCOUNT = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}
_FORMAT = r"response.?format|json.?(schema|object|mode)|structured.output|\bschema|grammar|guided"
_ENDINGS = {"stop": Ending.COMPLETE, "length": Ending.CUT_OFF, "content_filter": Ending.REFUSED}
_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")
_WINDOW_FIELDS = [["max_model_len"], ["meta", "n_ctx"], ["context_length"], ["context_window"]]
_GPT_VERSION = re.compile(r"gpt-(\d)(?:\.(\d+))?(?!\d)", re.IGNORECASE)
_FIRST_TO_BILL_WRITES = (5, 6)
_WRONG_API = {
    "chat": r"\bresponses\b|\btools\b.*(not |un)support|(not |un)support.*\btools\b",
    "responses": r"/responses\b|responses.api|api.responses",
}


class OpenAIChat(Backend):
    maker = "openai"
    needs_cap = False
    path = "/chat/completions"
    optional: ClassVar = {
        "grammar": _FORMAT,
        "json_schema": _FORMAT,
        "json_object": _FORMAT,
        "max_tokens": "max_tokens",
        "max_completion_tokens": "max_completion_tokens",
        "temperature": "temperature",
        "reasoning_effort": "reasoning.?effort|support thinking|thinking.(level|budget)",
        "prompt_cache": r"prompt_cache|breakpoint|content.{0,30}\bstring",
        "encrypted_reasoning": r"^include$|\Winclude['\"`]|encrypted.content.*not supported",
    }

    def __init__(self, model: str, settings: Settings) -> None:
        given = settings.base_url or os.environ.get("OPENAI_BASE_URL")
        url = given or azure.default_address() or "https://api.openai.com/v1"
        endpoint = Endpoint(url, ("OPENAI_API_KEY",), "OPENAI_CUSTOM_HEADERS")
        self._deployment = model
        if is_azure := azure.serves(endpoint):
            endpoint = azure.AzureEndpoint(url, endpoint, model)
            self._deployment = endpoint.deployment
        account = {header: os.environ.get(name, "").strip() for name, header in _ACCOUNT.items()}
        super().__init__(model, settings, endpoint, {k: v for k, v in account.items() if v})
        self._is_llama_cpp = False
        # A deployment's name need not say which model it is.
        gpt = _GPT_VERSION.search(model)
        version = gpt and (int(gpt[1]), int(gpt[2] or 0))
        self._bills_writes = version >= _FIRST_TO_BILL_WRITES if version else is_azure

    def features(self, request: ChatRequest, cap: int | None) -> list[list[str]]:
        # Ollama ignores the newer name without a word, so only OpenAI gets that one first.
        caps = ["max_tokens", "max_completion_tokens"]
        grammar = ["grammar"] if request.grammar and self._is_llama_cpp else []
        is_openai = self.endpoint.is_at("openai.com")
        apis = ["responses", "chat"] if is_openai else ["chat", "responses"]
        may_respond = request.tools and (is_openai or "chat" in self._refused)
        # By default a whole prompt is written, which only a conversation's next request reads.
        is_conversation = request.tools or len(request.turns) > 1
        return [
            apis if request.tools else [],
            ["encrypted_reasoning"] if may_respond else [],
            ["prompt_cache"] if self._bills_writes and not is_conversation else [],
            [*grammar, "json_schema", "json_object"] if request.schema else [],
            (caps[::-1] if is_openai else caps) if cap else [],
            ["temperature"] if self.settings.temperature is not None else [],
            ["reasoning_effort"] if self.settings.reasoning_effort else [],
        ]

    def path_for(self, features: list[str]) -> str:
        return "/responses" if "responses" in features else self.path

    def learn(self, failure: Failure, features: list[str], cap: int | None) -> bool:
        # The API comes first: chat blames the reasoning effort for tools that it will not take.
        api = next((name for name in features if name in _WRONG_API), None)
        if api and self._is_wrong(api, failure):
            self._refused.add(api)
            return True
        return super().learn(failure, [name for name in features if name != api], cap)

    def _is_wrong(self, api: str, failure: Failure) -> bool:
        if api in self._taken or failure.kind in (Kind.NO_MODEL, Kind.LIMIT, Kind.OVERFLOW):
            return False
        is_absent = api == "responses" and failure.status in (404, 405, 501)
        return is_absent or bool(re.search(_WRONG_API[api], failure.message, re.IGNORECASE))

    def write(self, request: ChatRequest, cap: int | None, features: list[str]) -> dict[str, Any]:
        if "responses" in features:
            asked = responses.write(request, cap, features, self.settings)
            return {"model": self._deployment} | asked
        messages = list(map(_message, request.turns))
        if request.system:
            messages.insert(0, {"role": "system", "content": printable(request.system)})
        body: dict[str, Any] = {"model": self.model, "messages": messages}
        if request.tools:
            functions = (declared(tool, "parameters") for tool in request.tools)
            body["tools"] = [{"type": "function", "function": each} for each in functions]
        if "grammar" in features or "json_schema" in features:
            shape = request.grammar if "grammar" in features else request.schema
            schema = {"name": "reply", "strict": True, "schema": shape}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if "json_object" in features:
            body["response_format"] = {"type": "json_object"}
            if "json" not in request.text.lower():  # This mode is refused without the word.
                messages[-1]["content"] += "\n\nAnswer in JSON."
        if "prompt_cache" in features:
            body["prompt_cache_options"] = {"mode": "explicit"}
            roles = {"nothing": [], "system": ["system"], "all": ["system", "user"]}[request.keep]
            for message in (each for each in messages if each["role"] in roles):
                part = {"type": "text", "text": message["content"]}
                message["content"] = [part | {"prompt_cache_breakpoint": {"mode": "explicit"}}]
        if self.endpoint.is_at("openrouter.ai"):
            # Left on, it drops the middle of a long prompt.
            body["plugins"] = [{"id": "context-compression", "enabled": False}]
        values = {
            "max_tokens": cap,
            "max_completion_tokens": cap,
            "temperature": self.settings.temperature,
            "reasoning_effort": self.settings.reasoning_effort,
        }
        return body | {name: values[name] for name in features if name in values}

    def read(self, body: Any) -> Reply:
        if isinstance(dig(body, "output"), list):
            return responses.read(body)
        choice, usage = dig(body, "choices", 0), read_usage(dig(body, "usage"))
        self._bills_writes |= bool(usage.cache_write)  # A gateway may give a model any name.
        if refusal := dig(choice, "message", "refusal"):
            return Reply("", Ending.REFUSED, str(refusal), usage)
        reason = str(dig(choice, "finish_reason") or "no finish reason")
        # Gemini adds a cause after a colon.
        ending = _ENDINGS.get(reason.partition(":")[0].lower(), Ending.INTERRUPTED)
        message = dig(choice, "message")
        given = objects(dig(message, "tool_calls"))
        calls = tuple(
            read_call(c.get("id"), dig(c, "function", "name"), dig(c, "function", "arguments"))
            for c in given
        )
        # DeepSeek and OpenRouter need their reasoning back, and Gemini each call's signature.
        thoughts = {name: value for name in _REASONING_FIELDS if (value := dig(message, name))}
        signatures = [{k: v for k, v in c.items() if k == "extra_content"} for c in given]
        return Reply(
            joined_text(dig(message, "content")),
            Ending.COMPLETE if calls and reason == "tool_calls" else ending,
            reason,
            usage,
            calls=calls,
            reasoning=next((text for text in thoughts.values() if isinstance(text, str)), ""),
            native=(thoughts, signatures),
        )

    async def reported_window(self) -> int | None:
        if self.endpoint.is_at("openai.com"):
            return None  # Its list of models has no sizes.
        listed = dig((await self.connection.get("/models")).body, "data")
        models = listed if isinstance(listed, list) else []
        named = (model for model in models if dig(model, "id") == self.model)
        # A server with one model tends to answer to any name.
        model = next(named, models[0] if len(models) == 1 else None)
        window = next(filter(None, (count(model, *path) for path in _WINDOW_FIELDS)), None)
        self._is_llama_cpp = dig(model, "owned_by") == "llamacpp"
        if window is None and self._is_llama_cpp:
            props = await self.connection.get(self.endpoint.url.removesuffix("/v1") + "/props")
            return count(props.body, "default_generation_settings", "n_ctx") or None
        return window


def _message(turn: Turn) -> dict[str, Any]:
    nothing: dict[str, Any] = {}
    is_ours = isinstance(turn.native, tuple)
    thoughts, signatures = turn.native if is_ours else (nothing, [nothing] * len(turn.calls))
    message: dict[str, Any] = {"role": turn.role, "content": printable(turn.text), **thoughts}
    if turn.role == "tool":
        message["tool_call_id"] = turn.call_id
    for call, signature in zip(turn.calls, signatures, strict=True):
        arguments = dumps(sendable_arguments(call)).decode()
        function = {"name": call.function.name, "arguments": arguments}
        written = {"id": call.id, "type": "function", "function": function, **signature}
        message.setdefault("tool_calls", []).append(written)
    return message


def read_usage(usage: Any) -> Usage:
    prompt, cost = count(usage, "prompt_tokens"), dig(usage, "cost")
    # Gemini counts thinking in the total only.
    unlisted = count(usage, "total_tokens") - prompt if prompt else 0
    return Usage(
        input=prompt,
        output=max(count(usage, "completion_tokens"), unlisted),
        cache_read=count(usage, "prompt_tokens_details", "cached_tokens")
        or count(usage, "prompt_cache_hit_tokens"),
        cache_write=count(usage, "prompt_tokens_details", "cache_write_tokens"),
        cost=cost if type(cost) in (int, float) and 0 <= cost < math.inf else None,
    )
