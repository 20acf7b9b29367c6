"""Several processes that act as one server: the workers of `--workers`, or Ray's replicas.

A call lives in the process that admitted it. `siblings.py` lets any other process find it there,
and is the same for workers and replicas. Workers also share a port and their limits, for which they
keep their status on a `board.py`. A lone process has both, and finds nobody else on either.
"""
