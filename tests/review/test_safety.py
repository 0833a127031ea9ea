"""Nothing is lost, and nobody is let in."""

import resource
import signal
import sqlite3
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx2
import pytest

import misstep
from misstep.core.errors import MisstepError
from misstep.labelling.consensus import final_labels
from misstep.labelling.records import Labelling, StepLabel
from misstep.labelling.store import ReviewStore
from misstep.readers import Reading, parse_run
from tests.review.serving import serving
from tests.support import cli, say, user, write_jsonl

pytestmark = pytest.mark.slow


def logs(folder, **answers):
    folder.mkdir(exist_ok=True)
    runs = [{"record_id": id, "messages": [user("Hi"), say(text)]} for id, text in answers.items()]
    write_jsonl(folder / "runs.jsonl", runs)
    return folder


def labels_in(folder, **which):
    with ReviewStore.open(folder) as store:
        return {
            each.run.messages[1].content: final_labels(each).steps
            for each in store.reviewed(**which)
        }


def wait_for(condition):
    for _ in range(1200):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")


def test_every_acknowledged_label_survives_a_kill(tmp_path):
    folder, acknowledged = logs(tmp_path / "logs", a="One", b="Two", c="Three"), {}

    def keep_saving(person, id):
        with suppress(httpx2.TransportError):
            for revision in range(100_000):
                reply = person.save("labelling", id, revision=revision, steps={1: {"label": -1}})
                acknowledged[id] = reply.json()["revision"]

    with serving(folder) as server, ThreadPoolExecutor() as pool:
        first = server.person("other").draw()
        savers = [pool.submit(keep_saving, server.person("NAME"), id) for id in "abc"]
        wait_for(lambda: all(acknowledged.get(id, 0) > 5 for id in "abc"))
        server.process.send_signal(signal.SIGKILL)
    assert [saver.result() for saver in savers] == [None] * 3
    reading = Reading([folder])
    assert (len(list(reading)), reading.notes(), reading.skipped) == (3, [], [])
    with serving(folder.rename(tmp_path / "moved")) as server:
        for id, revision in acknowledged.items():
            assert server.person("NAME").read("run", id=id)["mine"]["revision"] - revision in (0, 1)
        assert server.person("other").draw() == first
        assert server.stop(signal.SIGTERM) == 0
    assert not list(tmp_path.glob("moved/*-wal"))


def test_labels_outlive_regrading_and_never_pass_to_other_text(tmp_path):
    def grade(**answers):
        misstep.grade(misstep.read(logs(tmp_path / "logs", **answers)), out=folder, report=False)

    folder = tmp_path / "misstep-run"
    grade(same="Same", changed="Old", dropped="Dropped")
    with serving(folder) as server:
        person = server.person("NAME")
        for id in ("same", "changed", "dropped"):
            person.finish(id, {1: -1})
        old = person.read("run", id="changed")
        grade(same="Same", changed="New", added="Added")
        wait_for(lambda: person.read("progress")["total"] == 4)
        states = {row["id"]: row["state"] for row in person.read("runs")["runs"]}
        assert states == {
            "same": "finished",
            "changed": "todo",
            "added": "todo",
            "dropped": "finished",
        }
        assert person.label("changed", {1: 0}, digest=old["digest"]).status_code == 410
        assert list(person.read("run", id="same", suggestions=1)["suggestions"]) == ["builtin"]
    assert labels_in(folder) == {"Same": {1: -1}, "Dropped": {1: -1}}
    assert labels_in(folder, outdated=True) == {"Old": {1: -1}}
    # With no server to notice it.
    grade(same="Other", changed="Old")
    assert labels_in(folder) == {"Old": {1: -1}, "Dropped": {1: -1}}


@pytest.mark.skipif(sys.platform != "linux", reason="limits a running process")
def test_a_full_disk_is_told_and_the_label_can_be_sent_again(tmp_path):
    source, out = logs(tmp_path / "logs", a="One") / "runs.jsonl", tmp_path / "misstep-review"
    with serving(source) as server:
        person = server.person("NAME")
        person.finish("a")
        usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, usual[1]))
        edit = {"request": "retried", "outcome": 1, "finished": True}
        refused = person.label("a", {1: -1}, **edit)
        assert (refused.status_code, "free space" in refused.json()["error"]) == (503, True)
        assert labels_in(out) == {"One": {1: 1}}
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)
        assert person.label("a", {1: -1}, **edit).status_code == 200
    source.unlink()
    with serving(out) as server:
        assert server.person("NAME").read("run", id="a")["mine"]["steps"]["1"]["label"] == -1
        assert "is gone" in server.stderr
        assert server.stop(signal.SIGINT) == 0


def joined(server, token):
    person = server.person()
    person.post("/api/join", json={"token": token})
    return person


def test_secret_links_admit_only_their_holders_until_they_are_replaced(tmp_path):
    folder = logs(tmp_path / "logs", a="One")
    with serving(folder, "--person", "A", "--person", "B", "--person", "C") as server:
        tokens = {name: link.partition("#")[2] for name, link in server.links.items()}
        for stranger in (server.person("A"), joined(server, "guess"), joined(server, "")):
            assert stranger.read("session")["title"] == ""
            for route in ("progress", "runs", "run?id=a", "run?id=b", "settlement?id=a"):
                assert stranger.get(f"/api/{route}").status_code == 401
            for route in ("labelling", "settlement"):
                assert stranger.save(route, "a", steps={}).status_code == 401
            assert stranger.post("/api/next", json={}).status_code == 401
        person = server.person("B")
        cookie = person.post("/api/join", json={"token": tokens["A"]}).headers["Set-Cookie"]
        assert "HttpOnly" in cookie
        assert "SameSite=strict" in cookie
        assert person.finish("a")["labeller"] == "A"
        proxied = {"Origin": "https://review.example", "Sec-Fetch-Site": "same-origin"}
        assert person.post("/api/next", json={}, headers=proxied).status_code == 200
        foreign = {"Origin": "https://other.example"}
        assert person.post("/api/next", json={}, headers=foreign).status_code == 403
        written = server.stderr.encode() + b"".join(map(type(folder).read_bytes, folder.iterdir()))
        assert not any(token.encode() in written for token in tokens.values())
    with serving(folder, "--person", "A", "--new-link", "B") as server:
        assert list(server.links) == ["B"]
        tokens["new"] = server.links["B"].partition("#")[2]
        holders = [joined(server, token).read("session")["person"] for token in tokens.values()]
        assert holders == ["A", None, None, "B"]


def test_a_start_that_is_refused_leaves_nothing_behind(tmp_path):
    # An address that is kept for documentation, and refused before anything is bound.
    refused = cli("review", tmp_path, "--host", "192.0.2.1")
    assert (refused.returncode, "--person" in refused.stderr) == (2, True)
    refused = cli("review", tmp_path, "--port", 0)
    assert (refused.returncode, "no readable run" in refused.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("PRAGMA user_version = 2", "format 2.*upgrade"),
        ("CREATE TABLE other (x)", "another program"),
        (None, "damaged"),
    ],
)
def test_a_store_that_cannot_be_used_is_named_and_left_alone(tmp_path, statement, words):
    file = tmp_path / "review.sqlite"
    if statement:
        with closing(sqlite3.connect(file)) as database:
            database.execute(statement)
    else:
        file.write_bytes(b"not a database" * 100)
    before = file.read_bytes()
    with pytest.raises(MisstepError, match=words), ReviewStore.open(tmp_path, create=True):
        pass
    assert file.read_bytes() == before


def test_an_import_never_overwrites(tmp_path):
    run = parse_run({"record_id": "a", "messages": [user("Hi"), say("One")]})

    def labelling(name, label):
        return Labelling(labeller=name, steps={1: StepLabel(label=label)}, finished=True)

    with ReviewStore.open(tmp_path, create=True) as store:
        store.add(run, labelling("Name", 1))
        store.add(run, labelling("Name", 1))
        with pytest.raises(MisstepError, match="never overwritten"):
            store.add(run, labelling("NAME", -1))
    assert labels_in(tmp_path) == {"One": {1: 1}}
