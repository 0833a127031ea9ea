"""Work on a Ray cluster. The store, and all that is written, stay in this process.

The `executor` joins a `cluster`, and hands each run to a `pool`, which keeps each `worker` alive.
"""
