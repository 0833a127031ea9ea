"""Downloads, from a mirror on loopback."""

import hashlib
import json

import pytest

from misstep.core.errors import MisstepError
from misstep.datasets import DATASETS, DataSet, PinnedFile, fetch
from tests.loopback import Loopback, Reply
from tests.support import cli

pytestmark = pytest.mark.slow

BODY = b"0123456789" * 100
PINNED = PinnedFile("part/a.txt", "a", len(BODY), hashlib.sha256(BODY).hexdigest())


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    with Loopback() as server:
        monkeypatch.setenv("MISSTEP_DATA_MIRROR", server.url)
        yield server


@pytest.fixture
def tiny(mirror):
    return DataSet("tiny", "", f"{mirror.url}/origin", (PINNED,))


def test_a_file_comes_once_from_its_source_and_again_if_damaged(mirror, tiny, monkeypatch):
    monkeypatch.delenv("MISSTEP_DATA_MIRROR")
    mirror.pages["/v1/origin/part/a.txt"] = Reply(status=302, body="", headers={"location": "/b"})
    mirror.pages["/b"] = Reply(body=BODY)
    [path] = fetch(tiny)
    fetch(tiny)
    assert mirror.lookups.count("/b") == 1
    path.write_bytes(BODY[::-1])
    assert tiny.state(PINNED) == "damaged"
    fetch(tiny)
    assert path.read_bytes() == BODY


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(body=BODY[::-1]), f"not the pinned {PINNED.sha256}"),
        (Reply(body=BODY * 2), "too large"),
        (
            Reply(body=BODY[:500], headers={"content-length": "1000", "connection": "close"}),
            "transfer failed",
        ),
        (Reply(reset=True), "transfer failed"),
        (Reply(status=503, body="busy"), "HTTP 503"),
    ],
)
def test_a_bad_transfer_leaves_nothing(mirror, tiny, reply, words):
    mirror.pages["/v1/tiny/part/a.txt"] = reply
    with pytest.raises(MisstepError, match=words):
        fetch(tiny)
    assert not [path for path in tiny.folder.rglob("*") if path.is_file()]


def test_a_wrong_checksum_stops_both_commands(mirror):
    mirror.pages["/v1/processbench/gsm8k.json"] = Reply(body=[])
    for command in (["data", "download"], ["bench"]):
        done = cli(*command, "processbench")
        assert done.returncode == 2
        assert "checksum" in done.stderr
    listed = json.loads(cli("data", "--json").stdout)["datasets"]
    assert [each["name"] for each in listed] == list(DATASETS)
    assert {file["state"] for each in listed for file in each["files"]} == {"missing"}


def test_the_real_files_pass_through_a_mirror(mirror, data, tmp_path):
    for path in (data / "processbench" / "cases").iterdir():
        mirror.pages[f"/v1/processbench/{path.name}"] = Reply(body=path.read_bytes())
    done = cli("bench", "processbench", "--subset", "gsm8k", "--limit", 2, "--json")
    assert json.loads(done.stdout)["setting"]["pinned_data"]
    assert mirror.lookups == ["/v1/processbench/gsm8k.json"]

    folder = tmp_path / "cache" / "data" / "processbench"
    assert cli("data", "download", "processbench").stdout == f"{folder}\n"
    assert len(mirror.lookups) == 4
    assert cli("data", "verify").returncode == 0
    (folder / "math.json").write_text("[]")
    damaged = cli("data", "verify", "processbench")
    assert damaged.returncode == 2
    assert [line.split()[-1] for line in damaged.stdout.splitlines() if "damaged" in line] == [
        "math.json"
    ]


def test_a_download_goes_by_the_proxy_that_each_host_has(mirror, tiny, monkeypatch):
    signed = "/file?signature=a%2Fb%3D"
    with Loopback() as proxy, Loopback() as store:
        elsewhere = store.url.replace("127.0.0.1", "localhost") + signed
        mirror.pages["/v1/tiny/part/a.txt"] = Reply(status=302, headers={"location": elsewhere})
        proxy.pages[elsewhere] = Reply(body=BODY)
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        [path] = fetch(tiny)
    assert path.read_bytes() == BODY
    assert (proxy.lookups, store.lookups) == ([elsewhere], [])


def test_a_mirrors_password_is_not_shown(mirror, tiny, monkeypatch):
    monkeypatch.setenv("MISSTEP_DATA_MIRROR", mirror.url.replace("//", "//me:pass-7Qm2Z@"))
    again = "/v1/tiny/part/a.txt"
    mirror.pages[again] = Reply(status=302, headers={"location": again})
    with pytest.raises(MisstepError, match="transfer failed") as raised:
        fetch(tiny)
    assert "7Qm2Z" not in str(raised.value)
