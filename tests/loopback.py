"""A scripted model service on 127.0.0.1 that speaks OpenAI's and Anthropic's APIs.

    with Loopback([Reply(status=503), "a good reply"]) as server:
        client = ChatClient("openai:judge", Meter(), ChatSettings(server.url))
        ...
        assert "the task" in server.requests[0].text

The script is one reply, a list of replies whose last one repeats, or a function from a `Request`
to a reply. A reply is a `Reply` or just its text, and takes the shape of the API that was called.
`server.url` suits `openai:` and `anthropic:` alike.

`server.requests` holds the model calls, `server.lookups` the paths of GET requests, and
`server.most_at_once` the most calls that were open together. A GET gets 404 unless `pages` has its
path: `Loopback("hi", pages={"/v1/models": Reply(body={"data": [...]})})`.
"""

import json
import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from uuid import uuid4


@dataclass
class Reply:
    text: str | None = ""
    """The model's answer, or the error's message when `status` is not 200."""
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    body: Any = None
    """Sent in place of the usual body: bytes and strings as they are, all else as JSON."""
    finish: str | None = None
    """The finish or stop reason, if not a normal end. "length" suits both APIs."""
    usage: tuple[int, int] | None = None
    """Input and output tokens. By default, one for every four characters."""
    calls: list[tuple[str, Any]] = field(default_factory=list)
    """Tool calls, as names and arguments."""
    delay: float = 0
    hang: bool = False
    """Say nothing until the server stops."""
    trickle: bool = False
    """Send the headers, then blank lines until the server stops."""
    reset: bool = False
    """Drop the connection without a word."""


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    """Names are in lower case."""
    body: dict[str, Any]

    @property
    def text(self):
        """The whole prompt, system part first."""
        if "prompt" in self.body:
            return self.body["prompt"]
        if self.path.partition("?")[0].endswith("/responses"):
            return json.dumps(self.body["input"])
        contents = [self.body.get("system", ""), *(m["content"] for m in self.body["messages"])]
        return "\n".join(
            content if isinstance(content, str) else "".join(map(_block_text, content))
            for content in contents
            if content
        )


def _block_text(block):
    return block.get("text") or block.get("content", "")


class Loopback:
    def __init__(self, script="ok", *, pages=None, tls=None, port=0):
        self.script = script
        self.pages = pages or {}
        self.requests = []
        self.lookups = []
        self.most_at_once = 0
        self._open = 0
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._server = _Server(("127.0.0.1", port), _Handler)
        self._server.loopback = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        self._server.shutdown()
        self._server.server_close()

    def _begin(self, request):
        with self._lock:
            number = len(self.requests)
            self.requests.append(request)
            self._open += 1
            self.most_at_once = max(self.most_at_once, self._open)
        reply = self.script(request) if callable(self.script) else self.script
        if isinstance(reply, list | tuple):
            reply = reply[min(number, len(reply) - 1)]
        return reply if isinstance(reply, Reply) else Reply(reply)

    def _end(self):
        with self._lock:
            self._open -= 1


def _usual_body(reply, request):
    if reply.status != 200:
        return {"type": "error", "error": {"type": "error", "message": reply.text}}
    read, written = reply.usage or (len(request.text) // 4, len(reply.text or "") // 4)
    calls = [(f"call_{uuid4().hex[:8]}", *call) for call in reply.calls]
    if request.path.endswith("/messages"):
        uses = [{"type": "tool_use", "id": id, "name": n, "input": a} for id, n, a in calls]
        return {
            "type": "message",
            "role": "assistant",
            "content": ([{"type": "text", "text": reply.text}] if reply.text else []) + uses,
            "stop_reason": {None: "tool_use" if uses else "end_turn", "length": "max_tokens"}.get(
                reply.finish, reply.finish
            ),
            "usage": {"input_tokens": read, "output_tokens": written},
        }
    if "prompt" in request.body:
        return {
            "object": "text_completion",
            "choices": [{"index": 0, "text": reply.text, "finish_reason": reply.finish or "stop"}],
            "usage": {"prompt_tokens": read, "completion_tokens": written},
        }
    message = {"role": "assistant", "content": reply.text}
    for id, name, arguments in calls:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call = {"id": id, "type": "function", "function": {"name": name, "arguments": text}}
        message.setdefault("tool_calls", []).append(call)
    finish = reply.finish or ("tool_calls" if calls else "stop")
    return {
        "object": "chat.completion",
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": read, "completion_tokens": written},
    }


class _Server(ThreadingHTTPServer):
    request_queue_size = 512


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # Clients under test give up, and get killed.
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        loopback = self.server.loopback
        loopback.lookups.append(self.path)
        reply = loopback.pages.get(self.path, Reply(status=404, body="Not Found"))
        self._wait(reply)
        self._send(reply, reply.body)

    def do_POST(self):
        length = int(self.headers["content-length"])
        data = self.rfile.read(length)
        if len(data) < length:
            raise ConnectionError
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, json.loads(data))
        try:
            reply = self.server.loopback._begin(request)
            self._wait(reply)
        finally:
            self.server.loopback._end()
        self._send(reply, _usual_body(reply, request) if reply.body is None else reply.body)

    def _wait(self, reply):
        if self.server.loopback._stopping.wait(None if reply.hang else reply.delay):
            raise ConnectionError

    def _send(self, reply, body):
        if reply.reset:
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
            raise ConnectionError
        text = body if isinstance(body, str | bytes) else json.dumps(body)
        data = text if isinstance(text, bytes) else text.encode()
        length = 10**9 if reply.trickle else len(data)
        self.send_response(reply.status)
        usual = {"content-type": "application/json", "content-length": str(length)}
        for name, value in (usual | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        while reply.trickle:
            self._wait(Reply(delay=0.01))
            self.wfile.write(b"\n")
        self.wfile.write(data)
