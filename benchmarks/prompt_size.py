"""The LLM judge's prompt in tokens, against AgentProcessBench's own prompt on the same runs."""

import os
import sys
from pathlib import Path
from statistics import mean

from tokenizers import Tokenizer

from misstep.core import jsonio
from misstep.judges.llm.rubric import Case, Rubric, Window
from misstep.readers import Reading

RUNS = "agentprocessbench/trajectories/hotpotqa.jsonl"
TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
OFFICIAL_TOKENS = 4236
"""The mean for the benchmark's own prompt on these runs, with this tokenizer."""
TARGET = 0.8


def measure(data: Path) -> dict[str, float]:
    """Mean tokens a run."""
    tokenizer, rubric = Tokenizer.from_pretrained(TOKENIZER), Rubric()
    cases = [Case(run.for_judge()) for run in Reading([data / RUNS])]
    requests = [rubric.request(case, Window(case.entries, case.steps)) for case in cases]

    def tokens(text: str) -> int:
        return len(tokenizer.encode(text))

    prompt = mean(tokens(request.text) for request in requests)
    return {
        "rubric alone": tokens(requests[0].system),
        "prompt": prompt,
        "prompt and JSON schema": prompt + tokens(jsonio.dumps(requests[0].schema).decode()),
    }


def main() -> None:
    data = os.environ.get("MISSTEP_TEST_DATA")
    if not data:
        sys.exit("set MISSTEP_TEST_DATA to the folder of public data sets")
    sizes = measure(Path(data))
    for name, size in sizes.items():
        print(f"{name:24}{size:6,.0f} tokens  {size / OFFICIAL_TOKENS:.3f} of the official prompt")
    if max(sizes.values()) > TARGET * OFFICIAL_TOKENS:
        sys.exit(f"the prompt is above the target of {TARGET}")


if __name__ == "__main__":
    main()
