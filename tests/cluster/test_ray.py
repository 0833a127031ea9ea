"""`--ray`, on a real cluster of two nodes. The last test on it takes a node away."""

import json
import os
import re
import secrets
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.guides import follow
from tests.loopback import Loopback, Reply
from tests.probes.scripted import write_choices
from tests.support import ROOT, cli, read_jsonl, say, user, write_jsonl

pytestmark = pytest.mark.slow

GOOD = '{"step_labels": {"1": 1}, "final_label": 1}'
FRAIL_JUDGE = """
import os, pathlib, signal, sys
import misstep

def note(event):
    if ray := sys.modules.get("ray"):
        with open("events", "a") as file:
            print(event, os.getpid(), ray.get_runtime_context().get_node_id(), file=file)

note("load")

def judge(run):
    note("judge")
    if "ray" in sys.modules and run.record_id == os.environ["OPENAI_FATAL"]:
        if os.environ["OPENAI_ALWAYS"] or not os.path.exists("killed"):
            pathlib.Path("killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
    return misstep.Verdict(step_labels={1: len(run.messages[0].content) % 3 - 1})
"""


class Nodes:
    def __init__(self, process, env):
        self._process, self._env = process, env
        self.address = process.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:")

    def cli(self, *arguments, **env):
        return cli(*arguments, "--ray", self.address, env=self._env | env, timeout=300)

    def lose_one(self):
        print(file=self._process.stdin, flush=True)
        assert self._process.stdout.readline() == "lost\n"


@pytest.fixture(scope="module")
def ray_env():
    # Ray puts sockets in its folder, and their paths must be short.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield {
            "RAY_TMPDIR": folder,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }


@pytest.fixture(scope="module")
def nodes(ray_env):
    with subprocess.Popen(
        [sys.executable, "-m", "tests.cluster.nodes"],
        cwd=ROOT,
        env=os.environ | ray_env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        yield Nodes(process, ray_env)


def write_log(count):
    runs = [
        {"record_id": f"r{n}", "messages": [user(f"task-{n} " + "x" * n), say("Done")]}
        for n in range(count)
    ]
    return write_jsonl("log.jsonl", runs)


def grade_frail(nodes, fatal, always=""):
    """The judge's settings go as service keys do, which proves that those reach the workers."""
    Path("frail.py").write_text(FRAIL_JUDGE)
    command = ("grade", write_log(30), "--judge", "frail.py:judge", "--no-report")
    assert cli(*command, "--out", "alone").returncode == 0
    done = nodes.cli(*command, "--out", "spread", OPENAI_FATAL=fatal, OPENAI_ALWAYS=always)
    return done, read_jsonl("alone/verdicts.jsonl"), read_jsonl("spread/verdicts.jsonl")


def test_azures_key_reaches_the_workers_and_their_refusals_come_back(nodes):
    def script(request):
        return Reply("No temperature", status=400) if "temperature" in request.body else GOOD

    with Loopback(script) as server:
        root = server.url.removesuffix("/v1")
        flags = ("--judge", "openai:m", "--base-url", root, "--temperature", "0", "--out", "run")
        azure = {"AZURE_OPENAI_ENDPOINT": root, "AZURE_OPENAI_API_KEY": "a-made-up-key"}
        done = nodes.cli("grade", write_log(1), *flags, **azure)
    assert done.returncode == 0, done.stderr
    assert server.requests[-1].headers["api-key"] == "a-made-up-key"
    assert json.loads(Path("run/run.json").read_text())["refused"] == {
        "openai:m": {"temperature": 0}
    }


def test_a_killed_worker_is_replaced_and_the_verdicts_equal_one_processs(nodes):
    done, alone, spread = grade_frail(nodes, "r12")
    assert (done.returncode, done.stderr.count("Starting another")) == (0, 1), done.stderr
    assert spread == alone
    assert {verdict["step_labels"]["1"] for verdict in spread} == {-1, 0, 1}
    events = [line.split() for line in Path("events").read_text().splitlines()]
    assert set(Counter(pid for event, pid, _ in events if event == "load").values()) == {1}
    assert len({node for event, _, node in events if event == "judge"}) == 2


def test_a_run_that_kills_every_worker_is_alone_left_unscored(nodes):
    done, alone, spread = grade_frail(nodes, "r3", always="yes")
    lost = spread.pop(3)
    assert (done.returncode, lost["status"], lost["step_labels"]) == (3, "unscored", {})
    assert "3 Ray workers died on it" in lost["error"]
    assert spread == alone[:3] + alone[4:]


def test_one_cost_limit_holds_for_all_workers_and_the_run_resumes_without_them(nodes):
    with Loopback(Reply(GOOD, usage=(900, 100))) as server:
        command = ("grade", write_log(40), "--judge", "openai:m", "--base-url", server.url)
        command += ("--price", "0,1000", "--max-tokens", 100, "--no-cache", "--out", "run")
        stopped = nodes.cli(*command, "--max-cost", 1.05, OPENAI_API_KEY="ours")
        statuses = Counter(verdict["status"] for verdict in read_jsonl("run/verdicts.jsonl"))
        assert (stopped.returncode, len(server.requests), statuses["done"]) == (3, 10, 10)
        assert {each.headers["authorization"] for each in server.requests} == {"Bearer ours"}
        assert cli(*command).returncode == 0
    asked = Counter(re.search(r"task-\d+", request.text)[0] for request in server.requests)
    assert (len(asked), set(asked.values())) == (40, {1})


def test_a_local_base_model_scores_as_it_does_in_one_process(nodes):
    from tests.completion.tiny import Tiny

    model = Tiny("llama", Path("tiny").resolve()).spec
    command = ("probe", "run", "--model", model, "--data", write_choices(12))
    command += ("--mode", "likelihood", "--no-report")
    alone, spread = cli(*command, "--out", "alone"), nodes.cli(*command, "--out", "spread")
    assert (alone.returncode, spread.returncode) == (0, 0), spread.stderr
    # Other prompts share a batch, which moves the last digits.
    ours, theirs = (read_jsonl(f"{name}/answers.jsonl") for name in ("alone", "spread"))
    assert len(ours) == 12
    for one, other in zip(ours, theirs, strict=True):
        assert (other["id"], other["given"]) == (one["id"], one["given"])
        assert other["option_probabilities"] == pytest.approx(one["option_probabilities"], abs=1e-5)


def test_a_lost_node_leaves_its_work_to_the_other(nodes):
    asked_again = threading.Event()

    def answer(request):
        # Both nodes have runs in hand by task 9. None may finish before the loss is noticed.
        if sum(each.text == request.text for each in server.requests) > 1:
            asked_again.set()
        elif "task-9 " in request.text:
            nodes.lose_one()
        asked_again.wait(90)
        return GOOD

    with Loopback(answer) as server:
        flags = ("--judge", "openai:m", "--base-url", server.url, "--no-cache", "--out", "run")
        done = nodes.cli("grade", write_log(40), *flags)
    assert (done.returncode, "died" in done.stderr) == (0, True), done.stderr
    assert [each["status"] for each in read_jsonl("run/verdicts.jsonl")] == ["done"] * 40


def test_the_guide_starts_a_cluster_of_its_own(ray_env):
    runs = ROOT / "examples/runs.jsonl"
    follow("many-machines.md", replace={"logs/": runs}, env=ray_env)
    assert cli("grade", runs, "--out", "alone").returncode == 0
    assert read_jsonl("misstep-run/verdicts.jsonl") == read_jsonl("alone/verdicts.jsonl")


def test_a_wrong_address_is_refused_at_once():
    with Loopback() as server:
        other = server.url.split("/")[2]
        answers = [cli("grade", write_log(1), "--ray", each) for each in (other, "ray://head")]
    answers.append(cli("grade", "log.jsonl", "--ray-workers", 2))
    causes = ("something else answers there", "takes local, auto, or", "needs --ray")
    for done, cause in zip(answers, causes, strict=True):
        assert (done.returncode, cause in done.stderr) == (2, True), done.stderr


def test_python_sends_its_own_function_to_a_cluster(ray_env):
    script = """import os, misstep
here = os.getpid()
judge = lambda run: {1: 1 if os.getpid() == here else -1}
print([each.first_error for each in misstep.grade(misstep.read("log.jsonl"), judge, ray="local")])
"""
    write_log(3)
    done = subprocess.check_output([sys.executable, "-c", script], env=os.environ | ray_env)
    assert done.split(b"\n")[-2] == b"[1, 1, 1]"
