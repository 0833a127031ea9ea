"""The page of a diagnosis."""

from pathlib import Path

from misstep.diagnosis.job import Diagnosed


def write_page(found: Diagnosed, path: Path) -> None:
    pass
