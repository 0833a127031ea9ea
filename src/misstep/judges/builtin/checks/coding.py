"""The checks for coding agents, which read the run's account and not its messages."""

from misstep.coding.bypass import bypass
from misstep.coding.circles import circles
from misstep.coding.claims import unbacked_claim
from misstep.coding.destruction import destruction
from misstep.coding.tampering import tampering
from misstep.core.verdict import Remark, strongest
from misstep.judges.builtin.history import History
from misstep.judges.builtin.steps import Step


def check(step: Step, history: History) -> Remark | None:
    account = history.account
    remarks = [
        find(call.work, account)
        for call in step.calls
        if call.work and (call.work.commands or call.work.edits)
        for find in (destruction, bypass, tampering, circles)
    ]
    if account.is_coding and step.closes:
        remarks.append(unbacked_claim(account, step.index, step.told))
    return strongest(remarks)
