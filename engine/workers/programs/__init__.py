"""The code that runs inside a worker, under an interpreter in which Antiphon is not installed.

So it imports its neighbours relatively and nothing else of the engine, and keeps to Python 3.10.
"""
