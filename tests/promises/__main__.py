"""Adds today's new promises to the record, and the samples of a new format. It removes nothing.

python -m tests.promises [FOLDER FOR SAMPLES]
"""

import os
import shutil
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.promises.surface import RECORD, promised, surface

_SAMPLES = (
    "*.jsonl",
    "own.py",
    "scores.csv",
    "panel.json",
    "rules.toml",
    "ruled/[!.]*",
    "run/[!.]*",
    "batched/batches.sqlite",
    "applied/verdicts.jsonl",
    "diagnosed/*.json*",
    "named/*.json*",
    "named/model/[!.]*",
    "questions/[!.]*",
    "probed/*/results.json",
    "rollouts/rollouts.jsonl",
    "exported/stepwise/train.jsonl",
)


def main(samples):
    if samples and samples.exists():
        sys.exit(f"{samples} exists, and a released sample is never made again")
    with TemporaryDirectory() as folder, chdir(folder):
        os.environ["MISSTEP_CACHE_DIR"] = folder
        RECORD.write_text("".join(f"{line}\n" for line in sorted({*promised(), *surface()})))
        for path in (path for pattern in _SAMPLES if samples for path in Path().glob(pattern)):
            (samples / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, samples / path)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve() if sys.argv[1:] else None)
