"""How many secrets masking finds, how often it fires on public runs, and what it costs.

`secret_forms.toml`, beside this file, holds `[[form]]` tables with a `kind`, a `text` in which
`{secret}` stands, and perhaps that `secret`; and `[[plain]]` tables whose `text` must not change.
"""

import json
import os
import string
import time
import tomllib
from collections import defaultdict
from pathlib import Path
from random import Random

from misstep.core import jsonio
from misstep.masking import Masker
from misstep.masking.texts import MASK
from misstep.readers import Reading, parse_run

FORMS = Path(__file__).with_name("secret_forms.toml")
SETS = (
    "agentprocessbench/trajectories",
    "processbench",
    "tau2-runs",
    "traces",
    "swebench-mini",
    "tb1-claude-code",
    "tb2-claude-code",
)


def token(seed: object) -> str:
    return "".join(Random(str(seed)).choices(string.ascii_letters + string.digits, k=32))


def password(seed: str) -> str:
    random = Random(seed)
    first, second = random.sample(["maple", "otter", "harbor", "violet", "falcon", "ember"], 2)
    joint, last = random.choice("-_.!#@$%*"), random.choice(["", "!", "#", "*"])
    return f"{first.title()}{joint}{second}{random.randrange(10, 9999)}{last}"


def as_sent(text: str) -> tuple[str, str]:
    """What a judge sees of it as a message's content, and inside a call's arguments."""
    call = {"id": "1", "function": {"name": "run", "arguments": json.dumps({"input": text})}}
    said = Masker().run(parse_run([{"role": "assistant", "content": text}]))
    called = Masker().run(parse_run([{"role": "assistant", "tool_calls": [call]}]))
    arguments = called.messages[0].tool_calls[0].function.arguments
    return said.messages[0].content, json.loads(arguments)["input"]


def is_masked(secret: str, text: str, form: str) -> bool:
    """Whether no five characters of it are left, but for those that the form itself holds."""
    pieces = {secret[at : at + 5] for at in range(max(1, len(secret) - 4))}
    left = MASK.sub("\0", text)
    return "\0" in left and not any(piece in left and piece not in form for piece in pieces)


def measure_forms() -> None:
    entries = tomllib.loads(FORMS.read_text(encoding="utf-8"))
    results: dict[str, list[list[bool]]] = defaultdict(list)
    for form in entries.get("form", []):
        text = form["text"]
        for secret in [form["secret"]] if "secret" in form else [token(text), password(text)]:
            seen = as_sent(text.replace("{secret}", secret))
            masked = [is_masked(secret, each, text.replace(secret, "")) for each in seen]
            results[form["kind"]].append(masked)
            if not all(masked):
                print(f"  missed: {seen[masked.index(False)]!r}")
    everything = [each for kind in results.values() for each in kind]
    for kind, cases in [*sorted(results.items()), ("all", everything)] if everything else []:
        content, arguments = (sum(place) / len(cases) for place in zip(*cases, strict=True))
        print(f"{kind}: {len(cases)} cases, {content:.1%} as content, {arguments:.1%} in arguments")
    plain = [each["text"] for each in entries.get("plain", [])]
    changed = [seen for text in plain if (seen := as_sent(text)) != (text, text)]
    for seen in changed:
        print(f"  changed: {seen!r}")
    print(f"plain: {len(plain) - len(changed)} of {len(plain)} unchanged")


def measure_runs(data: Path) -> None:
    masker = Masker()
    for name in SETS:
        runs = [run.for_judge(reference=True) for run in Reading([data / name])]
        started = time.process_time()
        masked = list(map(masker.run, runs))
        seconds = time.process_time() - started
        masks = [set(MASK.findall(jsonio.dumps(run).decode())) for run in masked]
        megabytes = len(jsonio.dumps(runs)) / 1e6
        print(
            f"{name}: {len(runs):,} runs, {sum(map(bool, masks)):,} with a mask, "
            f"{len(set().union(*masks)):,} distinct masks, "
            f"{seconds / len(runs) * 1000:.2f} ms a run, {megabytes / seconds:.0f} MB/s"
        )


def measure_tokens() -> None:
    text = json.dumps([{"access_token": token(number)} for number in range(37_000)])
    started = time.process_time()
    Masker().text(text)
    print(f"{len(text) / 1e6:.1f} MB of access tokens: {time.process_time() - started:.1f} s")


if __name__ == "__main__":
    Masker().text("Compile the patterns first: password=hunter22")
    if FORMS.exists():
        measure_forms()
    measure_tokens()
    if folder := os.environ.get("MISSTEP_TEST_DATA"):
        measure_runs(Path(folder))
    else:
        print("set MISSTEP_TEST_DATA to measure public runs too")
