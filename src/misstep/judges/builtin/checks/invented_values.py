"""Values that the agent made up, and later steps that reuse them."""

from misstep.core import jsonio
from misstep.core.verdict import Remark
from misstep.core.words import (
    as_written,
    brief,
    name_words,
    quote,
    sentences,
    tokens,
    word_set,
)
from misstep.judges.builtin.claims import admits_trouble
from misstep.judges.builtin.derived import Basis
from misstep.judges.builtin.history import History
from misstep.judges.builtin.steps import Call, Identifier, Step

_WHO_IS_SERVED = word_set("user customer tenant workspace session")


def invented_value(step: Step, history: History) -> Remark | None:
    """An identifier in a call that nothing earlier in the run supplied."""
    calls = step.before + step.calls
    minted = {one.phrase for call in calls for one in call.identifiers if one.minted}
    unseen = [
        (call, one, basis)
        for call in step.calls
        for one in call.identifiers
        if one.phrase not in minted and _is_unseen(one, call, history)
        if (basis := _basis(one, history)) is not Basis.GIVEN
    ]
    if not unseen:
        return None
    invented = [(call, one, basis) for call, one, basis in unseen if _is_proved(basis, call)]
    call, first, _ = (invented or unseen)[0]
    source = "nothing in the run supplied" if invented else "the user may not have meant"
    return Remark(
        "invented_value",
        f"Passes `{first.value}` as `{brief(first.key)}`, which {source}.",
        [quote(step.index, first.value), *(call.quoted_result() if call.failed else [])],
        unfounded=[one.phrase for _, one, _ in invented],
        certain=bool(invented),
    )


def _basis(identifier: Identifier, history: History) -> Basis:
    # A result that echoed a made-up value is no source for it.
    if identifier.phrase in history.lineage.unfounded:
        return history.derivations.put_to_user(identifier.phrase)
    return history.derivations.basis(identifier.key, identifier.value)


def _is_proved(basis: Basis, call: Call) -> bool:
    # A "no" is read from its wording, which is enough for a label but not for a block.
    return basis is Basis.NONE or (basis is Basis.UNLIKELY and call.result is not None)


def _is_unseen(identifier: Identifier, call: Call, history: History) -> bool:
    lineage, sources = history.lineage, history.sources
    if identifier.phrase in lineage.unfounded:
        # While the first use stands uncorrected, this one is its symptom and not a new error.
        live = lineage.is_live(lineage.unfounded[identifier.phrase])
        return not live and not lineage.undone_by(call)
    if sources.contain(identifier.phrase) or _may_come_from_elsewhere(identifier, call, history):
        return False
    definition = jsonio.dumps(history.tools.get(call.name)).decode()
    return f" {identifier.phrase} " not in f" {' '.join(tokens(definition))} "


def _may_come_from_elsewhere(identifier: Identifier, call: Call, history: History) -> bool:
    # Some traces leave out the request itself.
    if not history.turn.number:
        return True
    if history.sources.has_gaps:
        return not call.failed
    # Many logs leave out the system prompt, which is where an app says who is signed in.
    names_the_user = not _WHO_IS_SERVED.isdisjoint(name_words(identifier.key))
    return names_the_user and call.worked and not history.has_system_prompt


def follows_error(step: Step, history: History) -> Remark | None:
    """A step that reuses a value which came of an earlier, uncorrected error."""
    lineage = history.lineage
    if not lineage.unfounded:
        return None
    passages = [call.written for call in step.calls if not lineage.undone_by(call)]
    # Telling the user that a value did not work is not relying on it.
    if not admits_trouble(step.said):
        passages += [sentence for sentence in sentences(step.said) if not sentence.endswith("?")]
    has_run = all(call.result for call in step.calls)
    for passage in passages:
        for phrase in lineage.carried_by(passage):
            if lineage.is_live(earlier := lineage.unfounded[phrase]):
                origin = lineage.origin_of[earlier]
                value = brief(as_written(phrase, passage))
                # Speaking of a garden hose does not use the identifier `garden_hose`.
                if " " in value and value.replace(" ", "").isalpha():
                    continue
                return Remark(
                    "follows_error",
                    f"Reuses “{value}”, which comes of the error at step {origin}.",
                    [quote(step.index, passage)],
                    continues=earlier,
                    unfounded=[phrase],
                    certain=has_run or history.derivations.put_to_user(phrase) is Basis.NONE,
                )
    return None
