"""One CPU budget for all stages and all calls.

Runtimes that each bring a thread pool fight over a small machine. Here every model call is a
short job with a deadline, and a few lanes run them:

- `pool.py` runs the job whose result is needed soonest, and stops one that can wait for it.
- `scheduler.py` lets one job carry the pending steps of several calls through a model.
- `load.py` keeps a call to its share, and says what to shed when there are too many.
"""

from antiphon.engine.compute.base import Compute, Due, at_once, in_background
from antiphon.engine.compute.pool import ComputePool

__all__ = ["Compute", "ComputePool", "Due", "at_once", "in_background"]
