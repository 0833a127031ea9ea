"""Judging a step before it runs."""

from misstep.guard.guard import Guard
from misstep.guard.policy import Decision

__all__ = ["Decision", "Guard"]
