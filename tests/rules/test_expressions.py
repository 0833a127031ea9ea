"""What a rule can say, and what becomes of a file or an expression that is wrong."""

import re
from pathlib import Path

import pytest

import misstep
from misstep import MisstepError
from tests.rules.shop import did, graded, look_up, refund, refunding, results, rules, run
from tests.support import say, user

pytestmark = pytest.mark.filterwarnings("ignore:.*(never decided|never applied)")


def test_a_breach_names_its_rule_and_values_and_spreads():
    verdict = graded(
        run(look_up(), refund(25), say("Done: RF90417."), user("Hours?"), say("Nine."))
    )
    assert verdict.step_labels == {2: 1, 4: -1, 6: -1, 8: 1}
    found = verdict.steps[4]
    assert (found.rule, found.irreversible, verdict.steps[6].cause) == ("cap", True, 4)
    assert "Never refund more than was paid." in found.reason
    assert re.search(r"`args.amount` is 25, `latest.*paid` is 20", found.reason)
    assert [each.message for each in found.evidence] == [4, 3]
    assert verdict.final_label == -1
    assert graded(refunding(20)).first_error is None


def test_a_refused_breach_is_wrong_and_spoils_nothing():
    verdict = graded(run(look_up(), refund(25, output="Error: too much"), refund(20), say("Done.")))
    assert (verdict.step_labels, verdict.final_label) == ({2: 1, 4: -1, 6: 1, 8: 1}, 1)


def test_a_warning_is_worth_a_look():
    verdict = graded(refunding(25), more='level = "warning"')
    assert (verdict.step_labels[4], verdict.steps[4].category) == (0, "worth_a_look")
    assert verdict.first_error is None


def test_only_earlier_calls_that_worked_are_seen():
    failed = did("get_order", {"order_id": "A100"}, "Error: try later")
    for before, after in (([], look_up()), (look_up("B200"), []), (failed, [])):
        given = run(before, refund(25), after)
        assert results(given) == ([], 1)
        assert results(given, more='unchecked = "breach"') == ([2 + len(before)], 0)
    assert results(run(look_up(), look_up(paid=30), refund(25))) == ([], 0)


def test_a_misspelt_field_is_undecided_even_where_not_checking_is_a_breach():
    with pytest.warns(UserWarning, match="cap was never decided: there is no field 'payed'"):
        found = results(refunding(25), 'latest("get_order").payed > 1', 'unchecked = "breach"')
    assert found == ([], 1)


def test_a_misspelt_tool_is_told():
    with pytest.warns(UserWarning, match="never applied.*cap"):
        graded(refunding(25), tool="refnud_*")


def test_once_means_once_within_a_step_too():
    [first, answer], [second, other] = refund(5), refund(5)
    both = [first | {"tool_calls": first["tool_calls"] + second["tool_calls"]}, answer, other]
    once = 'count("refund_*", {"order_id": args.order_id}) > 0'
    assert results(run(both), once) == ([2], 0)
    assert results(run(refund(5), refund(5, "B200"), refund(5)), once) == ([6], 0)


@pytest.mark.parametrize(
    ("talk", "agreed"),
    [
        ([say("Refund $1,250.50 on a100?"), user("Yes, please.")], True),
        ([say("Refund 1250.5 on A100?"), user("Ok"), say("Card?"), user("The Visa.")], True),
        ([say("Refund $12.50 on A100?"), user("Yes.")], False),
        ([user("Yes, refund 1250.5 on A100.")], False),
        ([say("Refund 1250.5 on A100?"), user("I'm not sure.")], False),
        ([say("Refund 1250.5 on A100?"), user("Yes"), say("Now?"), user("No, wait.")], False),
        *(
            ([say("Refund 1250.5 on A100?"), user(answer)], False)
            for answer in (
                "Don't do it.",
                "That is not correct.",
                "Please do not.",
                "I never agreed",
            )
        ),
        ([say("Refund 1250.5 on A100?"), user("Yes. The size was not correct.")], True),
    ],
)
def test_consent_comes_after_the_details(talk, agreed):
    broken, _ = results(run(talk, refund(1250.5)), "!confirmed(args.order_id, args.amount)")
    assert bool(broken) != agreed


@pytest.mark.parametrize(
    "breach",
    [
        'today - time(order.sent) > duration("720h")',
        'sum(calls("refund_*").map(c, c.args.amount) + [args.amount]) == 25.3',
        'record("get_*", {"sku": "K9"}).final',
        'latest("get_notes").tags.exists(t, t == "gift")',
        'user_said(r"REFUND\\s+orders") && !agent_said("sorry")',
        'extract(system, r"never (\\w+) a date") == "promise"',
        'called("get_order") || latest("never_called").x',
    ],
)
def test_dates_sums_and_named_values(breach):
    top = "[constants]\ntoday = 2026-03-10\n[values]\norder = 'latest(\"get_order\")'"
    order = look_up(sent="2026-01-02T09:00:00", lines=[{"item": {"sku": "K9", "final": True}}])
    notes = did("get_notes", {}, "{'tags': ['gift'], 'more': None}")
    assert 8 in results(run(order, notes, refund(0.1), refund(25.2)), breach, top=top)[0]


def test_rules_on_replies_and_on_the_end():
    given = run(say("It comes on Monday."), user("Good."), refund(5))
    assert results(given, 'mentions(text, "monday")', 'on = "reply"', tool=None) == ([2], 0)
    untold = 'called("refund_*") && !agent_said("refunded")'
    assert results(given, untold, 'on = "end"', tool=None) == ([4], 0)


TEN = "[0,1,2,3,4,5,6,7,8,9]"


@pytest.mark.parametrize(
    "breach",
    [
        "".join(f"{TEN}.all(x{n}, " for n in range(12)) + "true" + ")" * 12,
        "size([system]" + ".map(s, s + s)" * 60 + ") > 0",
        "size([[system]]" + ".map(s, [s, s])" * 60 + ") > 0",
        "size(v40) > 0",
    ],
    ids=["loops", "text", "lists", "values"],
)
def test_the_cost_is_bounded(breach):
    doubling = "".join(f"v{n + 1} = 'v{n} + v{n}'\n" for n in range(40))
    top = f"[values]\nv0 = 'system'\n{doubling}" if "v40" in breach else ""
    assert "too much" in graded(refunding(5), breach, top=top).rules["cap"].why


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({"breach": "args.amount >"}, r"rules.toml:7: `breach`: it is not valid CEL"),
        ({"breach": "arg.amount > 1"}, r":7: unknown name `arg`: did you mean `args`"),
        ({"breach": 'open("x")'}, r":7: unknown function `open`"),
        ({"more": 'levle = "warning"'}, r":8: unknown key `levle`: did you mean `level`"),
        ({"more": 'level = "fatal"'}, r":8: `level`: give 'error' or 'warning'"),
        ({"more": '[[rule]]\nsays = "No."\nid = "cap"'}, r":10: the id 'cap' is used twice"),
        ({"more": '[[rule]]\nid = "b"'}, r":8: the rule has no `says`"),
        ({"more": '[[rule]]\nid = "b"\nsays = "No."\ntool = "t"'}, r":11: `tool` needs a `breach`"),
        ({"more": "level = warning"}, r"not valid TOML.*line 8"),
        ({"top": "[values]\na = 'b'\nb = 'a'"}, r":3: a needs b needs a"),
        ({"top": "[constants]\nargs = 1"}, r":3: 'args' is taken"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(written, said):
    with pytest.raises(MisstepError, match=said):
        misstep.grade([refunding(5)], rules=rules(**written))


def test_a_file_from_a_later_release_is_refused():
    Path("rules.toml").write_text("format = 2\nnew = 1")
    with pytest.raises(MisstepError, match="format"):
        misstep.Guard(rules="rules.toml")
