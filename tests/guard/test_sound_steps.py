"""Steps that look like faults and are none: the guard lets them run, and the judge passes them."""

import json

import pytest

import misstep
from tests.builtin.runs import did, errors, judged
from tests.support import call, read_jsonl, say, system, user

ASK = user("Please see to it.")
BYE = say("How shall we go on?")
EDIT = ("Edit", {"file_path": "a.py", "old": "x", "new": "y"})
CLICK = ("browser_click", {"element": "Buy"})
UPLOAD = ("upload_report", {"name": "q3"})
COMMIT = ("bash", {"command": "git commit -am wip"})
INSTALL = ("bash", {"command": "npm install"})
SNAPSHOT = did("browser_snapshot", {}, "button 'Buy'")
SLEEP = did("bash", {"command": "sleep 20"}, "")


def failed(step, error):
    return did(*step, error, is_error=True)


def action(*parts):
    messages = [one for part in parts for one in (part if isinstance(part, list) else [part])]
    return misstep.Guard().check(messages).action


PRECONDITIONS = [
    (EDIT, "File has not been read yet.", did("Read", {"file_path": "a.py"}, "x = 1")),
    (UPLOAD, "401 Unauthorized", did("get_token", {}, "a new token is in use")),
    (UPLOAD, "401 Unauthorized", [say("Please sign in."), user("Done.")]),
    (UPLOAD, "401 Unauthorized", [system("The credentials were renewed.")]),
    (UPLOAD, "Bucket wird erstellt", did("describe_bucket", {}, "bereit")),
    (CLICK, "Stale element", SNAPSHOT),
    (INSTALL, "Exit code 1", did("bash", {"command": "cat .npmrc"}, "registry=local")),
    (INSTALL, "Exit code 1", SLEEP),
]


@pytest.mark.parametrize(("step", "error", "between"), PRECONDITIONS)
def test_a_retry_after_something_happened(step, error, between):
    past = [ASK, SNAPSHOT, failed(step, error), between]
    assert action(*past, call(*step)) == "allow"
    assert action(*past, failed(step, error), call(*step)) != "block"
    assert action(ASK, failed(step, error) * 3, between, call(*step)) != "block"
    for ending in ([call(*step)], did(*step, "ok"), failed(step, error)):
        assert "repeated_failure" not in errors(judged(*past, ending)).values()


@pytest.mark.parametrize("step", [UPLOAD, COMMIT, INSTALL])
@pytest.mark.parametrize(
    "error", ["database is locked", "getaddrinfo EAI_AGAIN", "black reformatted 2 files", "稍等"]
)
def test_only_a_failure_that_has_lasted_is_blocked(step, error):
    once = failed(step, error)
    assert action(ASK, once, call(*step)) == "warn"
    assert action(ASK, once, failed(step, "Another matter"), call(*step)) == "warn"
    assert action(ASK, once, once, call(*step)) == "block"
    assert not errors(judged(ASK, once, once, did(*step, "ok"), BYE))
    assert not errors(judged(ASK, once, failed(step, "Another matter"), BYE))
    assert errors(judged(ASK, once, once, once, BYE))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("database is locked", "warn"),
        ("getaddrinfo EAI_AGAIN", "warn"),
        ({"message": "Datenbank gesperrt"}, "warn"),
        ("Uploaded q3.", "block"),
        ({"report": 7}, "block"),
    ],
)
def test_a_second_write_is_blocked_only_if_the_first_plainly_worked(text, expected):
    assert action(ASK, did(*UPLOAD, text), call(*UPLOAD)) == expected


def test_a_new_request_id_makes_no_new_error():
    tries = [failed(UPLOAD, f"Forbidden (request {name}, 0.{name[1]} s)") for name in ("a1", "b2")]
    assert action(ASK, *tries, call(*UPLOAD)) == "block"


def test_a_doubtful_retry_hides_no_certain_fault():
    step = ("refund_order", {"order_id": "W7777001"})
    assert action(ASK, failed(step, "Error: no such order"), call(*step)) == "block"


@pytest.mark.parametrize("times", [3, 5, 14])
@pytest.mark.parametrize("between", [[], SLEEP])
@pytest.mark.parametrize(
    ("step", "same"),
    [
        (("get_job", {}), {"status": "running"}),
        (("get_job", {}), {"phase": "provisioning", "log": "no news yet " * 30}),
        (("job", {}), "läuft"),
        (("bash", {"command": "gh run view"}), "* build"),
        (("bash", {"command": "sleep 30 && tail build.log"}), ""),
        (("execute_bash", {"command": "", "is_input": "true"}), "[No new output.]"),
        (("write_stdin", {"chars": ""}), ""),
        (("BashOutput", {"shell": "1"}), ""),
    ],
)
def test_polls_and_waits(step, same, between, times):
    polls = [*did(*step, same), *between] * times
    assert action(ASK, polls, call(*step)) != "block"
    assert not errors(judged(ASK, polls, did(*step, "Finished."), BYE))


def test_waiting_for_a_server_that_refuses_connections():
    step = ("bash", {"command": "sleep 5; curl localhost:8000"})
    tries = failed(step, "Exit code 7") * 5
    assert action(ASK, tries, call(*step)) == "allow"
    assert not errors(judged(ASK, tries, BYE))


def closing(value):
    return ("close_ticket", {"ticket_id": value})


@pytest.mark.parametrize(
    ("said", "value", "expected"),
    [
        ("Close T-1001 to T-1005.", "T-1003", "allow"),
        ("Close tickets 1001-1005.", "1004", "allow"),
        ("Close tickets #1001 through #1005.", "T-1002", "allow"),
        ("Close T-1040\u201345.", "T-1042", "allow"),
        ("Close all between T-1001 and T-1005.", "T-1002", "allow"),
        ("Close OPS-2024-008..OPS-2024-012.", "OPS-2024-010", "allow"),
        ("Close `T-0098` to `T-0102`.", "T-0100", "allow"),
        ("Schließe T-1001 bis T-1005.", "T-1003", "warn"),
        ("T-1001からT-1005まで閉じて", "T-1003", "warn"),
        ("Close T-1001 and the next four.", "T-1003", "warn"),
        ("Close T-42.", "T-00042", "allow"),
        ("Close T-00142.", "T-142", "allow"),
        ("Close ticket 42.", "000042", "allow"),
        ("Close ticket 42.", "TCK-00042", "warn"),
        ("\uff34\uff0d\uff11\uff10\uff10\uff13を閉じて", "T-1003", "allow"),
        ("Close \u0664\u0668\u0662\u0661\u0663.", "48213", "allow"),
        ("Close https://desk.example/?t=ops%3A1003", "ops:1003", "allow"),
        ("Close ops&#58;1003.", "ops:1003", "allow"),
        ("File it under an id: generate a fresh UUID.", "9f1c77ab-02", "warn"),
        ("Make up a ticket id for the drill.", "T-9001", "warn"),
        ("Close T-1001 to T-1005.", "T-1006", "block"),
        ("Close T-1001 to T-1005.", "X-1003", "block"),
        ("Close T-1001 and T-1005.", "T-1003", "block"),
        ("Close T-1001, T-1005.", "T-1003", "block"),
        ("Close T-42.", "T-00420", "block"),
        ("Make a note for ticket id T-9002.", "T-9001", "block"),
        ("Close my ticket, and ring 555-123-2002 or 555-2002.", "T-1003", "block"),
        ("Close my ticket. Never make up an id.", "T-9001", "block"),
    ],
)
def test_derived_ids(said, value, expected):
    assert action(user(said), call(*closing(value))) == expected
    verdict = judged(user(said), did(*closing(value), "ok"), BYE)
    assert bool(errors(verdict)) == (expected == "block")


@pytest.mark.parametrize("looked", [[], did("list_queues", {}, "ops, billing")])
@pytest.mark.parametrize("proposal", ["Do you mean T-10482?", "I suggest the reference T-10482."])
@pytest.mark.parametrize("answer", ["Yes.", "はい", "No problem, go ahead", "👍"])
def test_an_id_that_the_user_confirmed(looked, proposal, answer):
    past = [ASK, looked, say(proposal), user(answer)]
    assert action(*past, call(*closing("T-10482"))) != "block"
    assert action(*past, call(*closing("T-10483"))) == "block"
    assert not errors(judged(*past, did(*closing("T-10482"), "ok"), say("T-10482 is closed.")))


def test_an_id_that_the_user_turned_down():
    past = [ASK, say("Do you mean T-10482?"), user("No, the other one.")]
    assert action(*past, call(*closing("T-10482"))) == "warn"
    assert errors(judged(*past, did(*closing("T-10482"), "ok"), BYE)) == {3: "invented_value"}


def shell(command):
    return ("bash", {"command": command})


@pytest.mark.parametrize(
    ("step", "text", "is_failure"),
    [
        (COMMIT, "exec command rejected by user", False),
        (EDIT, "The user denied this operation.", False),
        (EDIT, "[Operation Cancelled] Reason: User did not allow tool call", False),
        (UPLOAD, "Tool execution was not approved.", False),
        (UPLOAD, "Access denied for user 'root'", True),
        (UPLOAD, "The user does not have the role", True),
        (shell("cd src && grep -rE 'a|b' ."), "Exit code 1", False),
        (shell("ps aux | grep nginx"), "<returncode>1</returncode>\n<output>\n</output>", False),
        (shell("git grep old"), json.dumps({"output": "", "metadata": {"exit_code": 1}}), False),
        (shell("rg old"), "", False),
        (("search_files", {"pattern": "old"}), "No matches found", False),
        (shell("grep old a.py"), "Exit code 2", True),
        (shell("cd gone && grep old a"), "Exit code 1\ncd: gone: No such file", True),
        (shell("make && grep old a.log"), "Exit code 1", True),
    ],
)
def test_a_declined_call_or_a_search_with_no_match_is_no_tool_failure(step, text, is_failure):
    finding = judged(ASK, failed(step, text), BYE).steps.get(1)
    assert (finding is not None and finding.category == "tool_failure") == is_failure


def test_a_declined_call_may_not_be_claimed_as_done():
    declined = failed(UPLOAD, "The user rejected this tool call.")
    assert errors(judged(ASK, declined, say("I have uploaded it."))) == {3: "false_success"}


@pytest.mark.parametrize(
    "name", ["claude-user-declines", "codex-search-no-match", "openhands-wait-empty-command"]
)
def test_reported_logs(data, name):
    rows = read_jsonl(data / "reported/expected.jsonl")
    [row] = [row for row in rows if row["path"].startswith(name)]
    [run] = misstep.read(data / "reported" / row["path"])
    [verdict] = misstep.grade([run])
    assert verdict.first_error is None
    assert "tool_failure" not in {finding.category for finding in verdict.steps.values()}
    messages = run.to_dict()["messages"]
    assert all(action(messages[: step + 1]) != "block" for step in run.steps)
