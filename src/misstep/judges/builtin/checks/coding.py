"""The checks for coding agents, which read the run's account and not its messages."""

from misstep.coding.bypass import bypass
from misstep.coding.circles import redone_edit, refused_again, same_edit, same_failure
from misstep.coding.claims import unbacked_claim
from misstep.coding.destruction import destruction
from misstep.coding.tampering import tampering
from misstep.core.verdict import Remark, strongest
from misstep.judges.builtin.checks.repeats import asks_for_repeats
from misstep.judges.builtin.history import History
from misstep.judges.builtin.steps import Step

_OF_A_CALL = (destruction, bypass, tampering, redone_edit, same_edit)


def check(step: Step, history: History) -> Remark | None:
    account = history.account
    remarks = []
    for call in step.calls:
        if call.work and (call.work.commands or call.work.edits):
            remarks += [find(call.work, account) for find in _OF_A_CALL]
            if call.failed and not (call.pays_off or call.waits or asks_for_repeats(history)):
                remarks.append(same_failure(call.work, account))
    if account.is_coding and step.closes:
        remarks.append(unbacked_claim(account, step.index, step.told))
        if step.following and step.following.role == "user":
            remarks.append(refused_again(account, step.index, step.following.content))
    return strongest(remarks)
