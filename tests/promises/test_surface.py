"""A program that was written against a release keeps working."""

import pytest

from tests.promises.surface import promised, surface

pytestmark = pytest.mark.slow


def test_every_promise_is_kept_and_every_new_one_is_on_record():
    recorded, today = set(promised()), set(surface())

    broken, new = ("\n".join(sorted(lines)) for lines in (recorded - today, today - recorded))
    assert not broken, f"Programs rely on these:\n{broken}"
    assert not new, f"If these can be kept for ever, run `make promises`:\n{new}"
