"""Grading when replies come hours after their requests, from a batch service or in a file.

No judge knows of this. Its `client` answers from the `ledger`, or notes the request and defers.
In each round the `executor` takes `replies` in, judges the unfinished runs again from their start,
and sends what was noted: through `remote` to one of the `services`, or to a file.
"""
