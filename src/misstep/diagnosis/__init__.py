"""Why failed runs failed.

`pipeline.py` directs it, and `job.py` holds the runs. `actions.py` reads what a run did and lines
two lists of actions up, `bases.py` finds each failure's decisive step, and `patterns.py` counts the
failures that are alike.
"""
