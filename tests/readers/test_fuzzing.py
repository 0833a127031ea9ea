"""A brief round of what `make fuzz` does at length."""

from pathlib import Path

import pytest

from misstep.readers.formats import chat
from tests.readers import fuzzing

pytestmark = pytest.mark.slow


def test_damaged_containers_and_own_logs_give_runs_or_clear_errors(tmp_path):
    seeds = fuzzing.container_seeds(tmp_path) + fuzzing.seeds_in(fuzzing.OWN_LOGS)
    assert list(fuzzing.bugs(seeds, 900, 0, tmp_path)) == []


def test_damaged_real_logs_give_runs_or_clear_errors(data, tmp_path):
    assert list(fuzzing.bugs(fuzzing.seeds_in([Path(data, "traces")]), 900, 0, tmp_path)) == []


def test_the_fuzzer_finds_a_planted_bug(tmp_path, monkeypatch):
    seeds = [seed for seed in fuzzing.container_seeds(tmp_path) if seed.name == "indented.json"]
    monkeypatch.setattr(chat, "success", lambda reward: 1 if (reward or 0) > 0 else None)
    assert "TypeError" in next(fuzzing.bugs(seeds, 1000, 0, tmp_path))
