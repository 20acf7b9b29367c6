"""The code that runs inside a worker, under an interpreter in which Antiphon is not installed.

So it imports only its neighbours and `engine/slots`, and keeps to Python 3.10.
"""
