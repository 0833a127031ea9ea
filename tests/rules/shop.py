"""A shop's runs and rules."""

import json
from itertools import count
from pathlib import Path

import misstep
from tests.support import call, result, say, system, user

POLICY = "Look an order up first. Never refund more than was paid. Never promise a date."
AT_MOST_PAID = 'args.amount > latest("get_order", {"order_id": args.order_id}).paid'
_ids = count()


def did(tool, arguments, output):
    id = f"c{next(_ids)}"
    text = output if isinstance(output, str) else json.dumps(output)
    return [call(tool, arguments, id=id), result(text, id=id)]


def look_up(order="A100", **fields):
    return did("get_order", {"order_id": order}, {"order_id": order, "paid": 20} | fields)


def refund(amount, order="A100", output="Refunded, as RF90417."):
    return did("refund_order", {"order_id": order, "amount": amount}, output)


def run(*parts, **fields):
    """The first step is message 2."""
    messages = [system(POLICY), user("Please refund orders A100 and B200.")]
    for part in parts:
        messages += part if isinstance(part, list) else [part]
    return {"messages": messages} | fields


def refunding(amount, **fields):
    return run(look_up(), refund(amount), say("Done: RF90417."), **fields)


def rules(breach=AT_MOST_PAID, more="", *, top="", tool="refund_*", name="rules.toml"):
    named = f'tool = "{tool}"\n' if tool else ""
    rule = f'[[rule]]\nid = "cap"\nsays = "Never refund more than was paid."\n{named}'
    Path(name).write_text(f"format = 1\n{top}\n{rule}breach = '''{breach}'''\n{more}")
    return name


def graded(given, *arguments, **keywords):
    [verdict] = misstep.grade([given], rules=rules(*arguments, **keywords))
    return verdict


def results(given, *arguments, **keywords):
    """The steps that break the rule, and how often it was undecided."""
    found = graded(given, *arguments, **keywords).rules["cap"]
    return [each.message for each in found.breaches], found.undecided
