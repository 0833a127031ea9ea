"""A chat model as judge.

`transcript` turns a run into text, `windows` fits it to the model, `rubric` makes the request,
and `answer` reads the reply.
"""

from misstep.judges.llm.judge import LlmJudge

__all__ = ["LlmJudge"]
