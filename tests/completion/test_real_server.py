"""One real base model, in this process and behind a real `llama-server`."""

import pytest

from tests.completion.asking import complete, likelihoods, load
from tests.llama import BASE, llama_server

pytestmark = pytest.mark.slow

COUNTING = "1, 2, 3, 4, 5, 6,"
CAPITALS = "France: Paris\nItaly: Rome\nGermany:"
CHOICE = "Which is a fruit? (A) stone (B) apple (C) car\nThe answer is ("
TOO_LONG = "Count. " + "la, " * 150 + "\n" + COUNTING


def ask_everything(completer):
    replies = complete(completer, [COUNTING, CAPITALS, TOO_LONG], most=2)
    (letters,) = likelihoods(completer, [CHOICE], "ABC")
    # Each option takes the prompt's last space into a token of its own.
    (cities,) = likelihoods(completer, [CAPITALS + " "], ["Berlin", "Berlin\nSpain", "Munich"])
    return replies, letters.logprobs + cities.logprobs


def test_llama_server_agrees_with_the_local_model():
    with llama_server(BASE, window=256) as url:
        served, served_figures = ask_everything(load("openai:smollm2", base_url=url))
    local, local_figures = ask_everything(load(f"hf:{BASE}", context_window=255))

    assert served == local
    assert [reply.shortened for reply in local] == [False, False, True]
    assert [reply.text for reply in local[:2]] == [" 7", " Berlin\n"]
    # The server's weights are rounded to 8 bits.
    assert served_figures == pytest.approx(local_figures, abs=0.3)
