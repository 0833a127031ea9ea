import asyncio

import pytest

from misstep.core.errors import UnscoredError
from misstep.probes.completion.base import split_options


async def in_threes(texts):
    """Every token depends on where the text starts, as in a long run of digits."""
    return [[int(text[at : at + 3]) for at in range(0, len(text), 3)] for text in texts]


@pytest.mark.parametrize(("end", "tails"), [("", [(8,), (9,)]), ("4", [(48,), (49,)])])
def test_options_are_split_as_in_the_whole_prompt(end, tails):
    split = asyncio.run(split_options("123" * 400 + end, "89", in_threes))
    assert split == ([123] * 400, tails, bool(end))


def test_a_prompt_that_is_all_inside_its_options_token_is_unscored():
    with pytest.raises(UnscoredError, match="no token"):
        asyncio.run(split_options("1", "89", in_threes))
