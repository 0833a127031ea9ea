import shlex
import socket
import sys
import threading
from pathlib import Path

import pytest

from tests.loopback import Loopback, Reply
from tests.rollout.running import acting, results, roll, rollouts
from tests.support import write_jsonl

pytestmark = pytest.mark.slow

COMMAND = shlex.join([sys.executable, str(Path(__file__).with_name("counter_server.py"))])
ADD = ("add", {"amount": 2})


def roll_with(server, mcp, *flags, tasks=("add",), status=0):
    write_jsonl("tasks.jsonl", [{"task_id": n, "prompt": text} for n, text in enumerate(tasks)])
    flags = ["--mcp", mcp, "--tasks", "tasks.jsonl", *flags]
    return roll(server, *flags, environment=None, status=status)


def test_a_command_is_started_afresh_for_each_rollout_and_its_death_is_no_result():
    def script(request):
        dies = request.body["messages"][1]["content"] == "die"
        return acting([ADD, ("add", {})], *[[("crash", {})]] * dies)(request)

    with Loopback(script) as server:
        done = roll_with(server, COMMAND, tasks=["add", "die"], status=3)
    assert "1 unfinished: the MCP server failed in crash" in done.stderr
    assert "out of memory" in done.stderr
    assert sum("total 2" in request.text for request in server.requests) == 2
    [first] = rollouts()
    assert results(first)[0] == ("total 2", False)
    assert results(first)[1][1]
    assert first["tools"][0]["annotations"] == {"destructiveHint": True}
    assert first["messages"][0] == {"role": "system", "content": "Count with care."}
    assert "final_label" not in first


@pytest.fixture
def url():
    import uvicorn

    from tests.rollout.counter_server import server

    web = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        thread = threading.Thread(target=web.run, args=([listening],), daemon=True)
        thread.start()
        yield f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        web.should_exit = True
        thread.join(10)


def test_a_url(url):
    with Loopback(acting([ADD])) as server:
        roll_with(server, url)
        assert results(rollouts()[0]) == [("total 2", False)]
        server.script = Reply("bad key", status=401)
        assert "did not accept the key" in roll_with(server, url, "--fresh", status=2).stderr


def test_a_missing_program_stops_the_run():
    with Loopback() as server:
        assert "no program 'no-such'" in roll_with(server, "no-such server", status=2).stderr
