"""One CPU budget for all stages and all calls.

Runtimes that each bring a thread pool fight over a small machine. Here every model call is a
short job, and a few threads, the lanes, run them:

- `priority.py` gives each kind of work a priority and a deadline.
- `pool.py` runs the most urgent job next, and batches several calls' steps of one model.
- `load.py` keeps a call to its share, and says what to shed when there are too many.
"""

from antiphon.engine.compute.base import Compute
from antiphon.engine.compute.pool import ComputePool
from antiphon.engine.compute.priority import Due, at_once, in_background

__all__ = ["Compute", "ComputePool", "Due", "at_once", "in_background"]
