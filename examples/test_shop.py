"""Tests of an agent, with `misstep.assert_run`. Run them with `pytest examples`."""

import pytest
import shop

import misstep


@pytest.mark.parametrize("order_id", shop.TASKS)
def test_no_run_has_an_error_or_breaks_a_rule(order_id):
    misstep.assert_run(shop.answer(order_id), rules=shop.RULES)


def test_a_refund_is_what_was_paid_and_follows_a_look_up():
    refund = {"name": "refund_order", "arguments": {"order_id": "A101", "amount": 25}}
    misstep.assert_run(shop.answer("A101"), calls=["get_order", refund])


def test_the_address_is_changed_whatever_else_is_called():
    misstep.assert_run(shop.answer("A116"), calls=["update_address"], match="subset")


def test_a_careless_refund_is_caught():
    with pytest.raises(AssertionError, match="Step 4: refund-at-most-paid"):
        misstep.assert_run(shop.answer("A101", careless=True), rules=shop.RULES)
