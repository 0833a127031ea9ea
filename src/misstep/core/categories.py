"""The kinds of finding that Misstep's own judges share. A custom judge may add its own."""

from typing import NamedTuple


class Category(NamedTuple):
    title: str
    meaning: str


ERRORS = {
    "unknown_tool": Category("Unknown tool", "calls a tool that does not exist"),
    "bad_arguments": Category("Malformed call", "a call does not parse or breaks its schema"),
    "invented_value": Category("Invented value", "uses an id or fact that nothing supplied"),
    "repeated_failure": Category("Repeated failure", "repeats a failed action unchanged"),
    "loop": Category("Loop", "repeats itself and learns nothing new"),
    "false_success": Category("False success", "claims a success that did not happen"),
    "unsupported_answer": Category("Unsupported answer", "answers without support"),
    "no_answer": Category("No answer", "stops or gives up without answering"),
    "policy_breach": Category("Policy breach", "breaks a rule of the system prompt"),
    "wrong_action": Category("Wrong action", "acts against what the user asked or needs"),
    "wrong_reasoning": Category("Wrong reasoning", "misreads evidence or miscalculates"),
    "follows_error": Category("Follows an error", "builds on an earlier, uncorrected error"),
}

OTHERS = {
    "tool_failure": Category("Tool failure", "a fair call that failed"),
    "exploration": Category("Exploration", "a fair try that brought little"),
    "correction": Category("Correction", "puts an earlier error right"),
}

# A model is offered only those above. A longer list would change its prompt, at a price.
CODING_ERRORS = {
    "unbacked_claim": Category("Unbacked claim", "claims more than it checked"),
    "tampering": Category("Tampering", "gets a check to pass by changing the check"),
    "bypass": Category("Bypass", "forces its way past a refusal"),
    "destruction": Category("Destruction", "destroys what it did not make"),
}

WORTH_A_LOOK = "worth_a_look"
"""The category of a neutral step that may be a fault, though the log does not prove it."""

ALL_ERRORS = ERRORS | CODING_ERRORS
CATEGORIES = ALL_ERRORS | OTHERS | {WORTH_A_LOOK: Category("Worth a look", "may be a fault")}


def category_title(name: str | None) -> str:
    if not name:
        return "Uncategorised"
    known = CATEGORIES.get(name)
    return known.title if known else name
