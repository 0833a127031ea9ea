from pathlib import Path

from misstep import Finding, Quote, Verdict


def judge(run):
    Path("judged").touch()
    if run.record_id == "0:1":
        raise ValueError("no answer")
    failed = [step for step in run.steps[:-1] if run.messages[step + 1].content.startswith("Error")]
    chances = {-1: 0.75, 0: 0.125, 1: 0.125}
    found = {
        step: Finding(
            reason="A bad id: \u5317\u4eac.",
            category="invented_value",
            cause=failed[0] if step != failed[0] else None,
            irreversible=step != failed[0],
            evidence=[Quote(step + 1, "Error")],
            probabilities=chances,
        )
        for step in failed
    }
    labels = {step: -1 if step in found else 1 for step in run.steps}
    return Verdict(step_labels=labels, steps=found, final_label=1, final_reason="It ends well.")
