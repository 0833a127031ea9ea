"""How a call turned out. Logs seldom flag a failure, so it is read from the result's text."""

import re
from contextlib import suppress
from enum import Enum
from typing import Any

from misstep.coding.account import DECLINED, EXIT_STATUS, is_flagged
from misstep.core import jsonio
from misstep.core.trajectory import Message
from misstep.core.words import word_set
from misstep.judges.builtin.effects import ends_in_search


class Outcome(Enum):
    OK = "ok"
    EMPTY = "empty"
    PENDING = "pending"
    """Work still under way, which is worth polling."""
    DECLINED = "declined"
    """The user did not let it run."""
    FAILED = "failed"


# In a longer text, words of failure are more likely to be what was retrieved.
_SHORT = 240
_LONGEST_JSON_ERROR = 4000

_OPENS_WITH_FAILURE = re.compile(
    r"\W{0,4}(?:(?:[\w.]{0,40}(?:error|exception)|fatal|failed|failure|err|fehler|erreur|errore"
    r"|erro|ошибка|错误|錯誤|エラー|오류) ?(?:[:\uff1a!(>\]]|- |\d{3}\b|$)"
    r"|tool_use_error|traceback \(most|an? (?:\w+ )?(?:error|exception) (?:has )?occurred"
    r"|error (?:\w+ing|during|while|in|from|code|when)\b|(?:failed|unable) to "
    r"|(?:sorry|oops)\b|e[a-z]{3,12}: (?:no|perm|oper)|[45]\d\d (?:bad|not|un|con|int|gone|too|pay)"
    r"|(?:http\S{0,4} |status(?: code)?:? )[45]\d\d\b)"
)
_MENTIONS_FAILURE = re.compile(
    r"\b(?:error|exception|failed|failure|unsuccessful|denied|declined|rejected|refused|forbidden"
    r"|unauthori[sz]ed|invalid|insufficient|timed out|timeout|unable to|cannot|can.t|could not"
    r"|couldn.t|no such|does(?: not|n.t) exist|too many requests|rate.limit(?:ed)?|aborted"
    r"|(?:service|temporarily|currently) unavailable|bad (?:request|gateway)|went wrong"
    r"|(?:limit|quota) (?:exceeded|reached)|unknown (?:tool|function|command)|missing required"
    r"|not (?:found|allowed|permitted|authori[sz]ed|supported|enough|eligible|possible))\b"
    r"|\b(?:(?:please|and) (?:retry|try again)|try again (?:later|in)"
    r"|(?:server|system) (?:is )?busy"
    r"|overloaded|throttled|connection (?:reset|lost|closed))\b|失败|失敗"
)
# A write that works says so, or returns a record. It does not say no.
_REFUSES = re.compile(
    r"n['\u2019]t\b|\b(?:not|sorry|must|exceed\w*|expired|too (?:\w+)|no longer|conflict\w*"
    r"|unavailable|out of stock|sold out|read-only|blocked|ineligible|requires?|required"
    r"|nope|needed|disallowed|prohibited|lacks?|halted|violat\w+)\b"
)
_CONFIRMS = re.compile(
    r"\b(?:success\w*|ok|done|now|ha(?:s|ve) been|created|updated|saved|sent|added|deleted|warning"
    r"|(?:any|no) output|^(?:edited|patched|wrote))\b"
)
_SUCCEEDS = re.compile(r"\b(?:succe\w+|ok|done|true|sent|paid|completed|confirmed)\b")
_FIELD = re.compile(r"""[{,]\s*["'](\w+)["']:""")
_DENIES_FAILURE = re.compile(
    r"\b(?:no|0|without|zero) (?:\w+ )?(?:errors?|fail\w+)|(?:errors?|failed|failures)[:=] ?0\b"
    r"|\bsucce(?:ss|ed)"
)
_FAILED_TESTS = re.compile(r"\b[1-9]\d{0,5} (?:failed|failing)\b|^FAIL(?:ED)?\b", re.MULTILINE)
_INVITES_RETRY = re.compile(r"(?<!not )(?<!n.t )(?<!never )\b(?:try (?:again|later)|retry\b)")
_COMPLAINS = re.compile(r"no such|denied|not found|traceback")
_NO_MATCH = re.compile(r"(?:\W*error\W+)?no (?:\w+ )?(?:results|match|files found)")
_UNDER_WAY = re.compile(
    r"\b(?:pending|running|queued|processing|in.progress|waiting|starting|building|not ready)\b"
)
_NOTHING = re.compile(r"\W{0,8}(?:(?:results?|null|none)\W{0,8})?$|no (?:\w+ )?(?:results|match)")
_FAILED_STATUSES = word_set("failed failure fail denied declined rejected timeout")
_ERROR_KEYS = word_set("error errors err exception iserror errormessage errorcode")
_STATUS_KEYS = word_set("status statuscode httpstatus code result state message detail")


def outcome_of(result: Message, *, reads: bool, runs_tests: bool, command: str = "") -> Outcome:
    text = result.content.strip()
    head = text[:_SHORT].lower()
    tests_failed = runs_tests and _FAILED_TESTS.search(text[-2000:])
    if is_flagged(result) or tests_failed or _reports_failure(text, head, reads):
        if DECLINED.search(head):
            return Outcome.DECLINED
        return Outcome.EMPTY if _matched_nothing(head, reads, command) else Outcome.FAILED
    if len(text) > _SHORT:
        return Outcome.OK
    if _NOTHING.match(head):
        return Outcome.EMPTY
    return Outcome.PENDING if _UNDER_WAY.search(head) else Outcome.OK


def invites_retry(error: str) -> bool:
    return bool(_INVITES_RETRY.search(error[:_SHORT].lower()))


def shows_success(result: str, verb: str) -> bool:
    """More than that no failure was recognised: it returns a record, or says that it is done."""
    head = result[:_SHORT].strip().lower()
    fields = {key.replace("_", "") for key in _FIELD.findall(head)}
    past = rf"\b{re.escape(verb.rstrip('e'))}\w?ed\b"
    return bool(fields - _STATUS_KEYS or _SUCCEEDS.search(head) or re.search(past, head))


def _matched_nothing(head: str, reads: bool, command: str) -> bool:
    if not command:
        return reads and bool(_NO_MATCH.match(head))
    # `grep` and its like exit with 1 for no match, and with 2 for trouble.
    status = EXIT_STATUS.search(head)
    quiet = status[1] == "1" and not _COMPLAINS.search(head) if status else not head
    return quiet and ends_in_search(command)


def _reports_failure(text: str, head: str, reads: bool) -> bool:
    if text.startswith("{"):
        if len(text) > _LONGEST_JSON_ERROR:
            return head.startswith(('{"error": "', '{"error":"', '{"error": {', '{"error":{'))
        with suppress(ValueError, RecursionError):
            return _object_reports_failure(jsonio.loads(_as_json(text)), reads)
        return head.startswith(("{'error': '", "{'error': {", '{"error": "'))
    if text.startswith(("[{", '["', "[[", "[]")):
        return head.startswith('[{"error": "')
    if status := EXIT_STATUS.search(head) or EXIT_STATUS.search(text[-80:].lower()):
        return int(status[1]) != 0
    if _OPENS_WITH_FAILURE.match(head):
        return True
    # A short line that was read may only tell of a failure, so there the sign must come early.
    if len(text) > _SHORT or text.count("\n") > 1:
        return False
    if reads:
        return _mentions_failure(head[:80])
    return _mentions_failure(head) or bool(_REFUSES.search(head) and not _CONFIRMS.search(head))


def _mentions_failure(text: str) -> bool:
    return bool(_MENTIONS_FAILURE.search(text)) and not _DENIES_FAILURE.search(text)


def _as_json(text: str) -> str:
    """Many tools print a Python dict, which seldom differs from JSON in more than this."""
    if not text.startswith("{'"):
        return text
    for python, json in (("'", '"'), ("True", "true"), ("False", "false"), ("None", "null")):
        text = text.replace(python, json)
    return text


def _object_reports_failure(fields: dict[str, Any], reads: bool) -> bool:
    named = {key.lower().replace("_", ""): value for key, value in fields.items()}
    if len(named) == 1 and isinstance(inner := named.get("result") or named.get("response"), dict):
        return _object_reports_failure(inner, reads)
    # With no data beside it, a status can only be the call's own.
    bare = named.keys() <= _STATUS_KEYS
    for name, value in named.items():
        if name in _ERROR_KEYS:
            failed = bool(value) and str(value).lower() not in ("none", "null", "false", "0")
        elif name in ("success", "ok", "succeeded"):
            failed = value is False
        elif name in ("exitcode", "returncode"):
            failed = isinstance(value, int) and value != 0
        elif name in _STATUS_KEYS:
            # A record that was read can have the status "failed" although the reading worked.
            is_record = reads and not bare and name != "result"
            failed = _status_reports_failure(name, value, is_record, bare or len(named) <= 2)
        else:
            failed = False
        if failed:
            return True
    return False


def _status_reports_failure(name: str, value: object, is_record: bool, alone: bool) -> bool:
    if isinstance(value, int):
        return name.endswith(("status", "code")) and 400 <= value < 600
    if not isinstance(value, str) or (name == "code" and not alone):
        return False
    if (status := value.lower()) in _FAILED_STATUSES:
        return not is_record
    if _OPENS_WITH_FAILURE.match(status):
        return alone or not is_record or status == "error"
    return alone and len(status) <= _SHORT and _mentions_failure(status.replace("_", " "))
