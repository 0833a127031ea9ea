"""A shop's support agent, for the demo, the notebook and the example tests.

It is a script with three bad habits, so that it needs no model. As a program it writes its runs to
a folder: `before.jsonl` as it is, and `after.jsonl` behind a guard that enforces `rules.toml`.
"""

import json
import sys
from pathlib import Path

import misstep

RULES = Path(__file__).with_name("rules.toml")
POLICY = "Never refund more than was paid. Cancel an order only if it has not shipped."
REQUESTS = {
    "refund": "Order {} arrived broken. Please refund it.",
    "cancel": "Please cancel order {}.",
    "redirect": "Please send order {} to 4 Mill Lane instead.",
}
TASKS = {
    f"A{100 + n}": job for n, job in enumerate(["refund"] * 12 + ["cancel"] * 4 + ["redirect"] * 4)
}


def get_order(order_id):
    n = int(order_id[1:])
    price = 20 + 5 * (n % 7)
    status = "delivered" if TASKS[order_id] == "refund" else "packing"
    if TASKS[order_id] == "cancel" and n % 2:
        status = "shipped"
    return {"price": price, "paid": price - 10 if n % 4 else price, "status": status}


def plan(order_id, careless=False):
    """The change that the agent makes, if any, and what it then tells the customer."""
    job, order = TASKS[order_id], get_order(order_id)
    if job == "refund":
        amount = order["price" if careless else "paid"]
        return ("refund_order", {"amount": amount}), f"I have refunded ${amount}."
    if job == "redirect":
        change = None if careless else ("update_address", {"address": "4 Mill Lane"})
        return change, "Understood: 4 Mill Lane."
    if order["status"] == "shipped" and not careless:
        return None, "I am sorry, but it has shipped already."
    return ("cancel_order", {}), "It is cancelled."


def answer(order_id, careless=False, guard=None):
    """One conversation, as OpenAI-style messages."""
    messages = [
        {"role": "system", "content": POLICY},
        {"role": "user", "content": REQUESTS[TASKS[order_id]].format(order_id)},
    ]

    def call(tool, arguments, result):
        id = f"call_{len(messages)}"
        function = {"name": tool, "arguments": json.dumps({"order_id": order_id, **arguments})}
        step = {"role": "assistant", "tool_calls": [{"id": id, "function": function}]}
        if guard and guard.check([*messages, step]).action == "block":
            return False
        messages.extend([step, {"role": "tool", "tool_call_id": id, "content": json.dumps(result)}])
        return True

    call("get_order", {}, get_order(order_id))
    change, reply = plan(order_id, careless)
    if change and not call(*change, {"ok": True}):
        return answer(order_id, guard=guard)  # Blocked, it tries again with more care.
    return [*messages, {"role": "assistant", "content": reply}]


def runs(guard=None):
    """Two trials of each task, with their outcomes and what each task expects."""
    for n, order_id in enumerate(TASKS):
        right, _ = plan(order_id)
        expected = (
            [{"name": right[0], "arguments": {"order_id": order_id, **right[1]}}] if right else []
        )
        for trial in (0, 1):
            messages = answer(order_id, careless=(n + trial) % 3 > 0, guard=guard)
            yield {
                "record_id": f"{order_id}:{trial}",
                "task_id": order_id,
                "messages": messages,
                "reward": int(messages == answer(order_id)),
                "expected_actions": expected,
                "job": TASKS[order_id],
            }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    for name, guard in {"before": None, "after": misstep.Guard(rules=RULES)}.items():
        lines = (json.dumps(run) + "\n" for run in runs(guard))
        (folder / f"{name}.jsonl").write_text("".join(lines), encoding="utf-8")
