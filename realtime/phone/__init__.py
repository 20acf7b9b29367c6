"""Telephone calls, in and out, over SIP or a carrier's media stream.

`sip/` and `carriers/` each provide a `Line`. Everything else here serves both.
"""
