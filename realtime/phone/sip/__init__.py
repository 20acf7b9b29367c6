"""Lines over SIP and RTP, on UDP. This folder needs the extra named sip.

`aiosipua` reads and writes messages, dialogs, SDP and digests, and `aiortp` reads and writes RTP.
The transactions are ours. That library's own user agent never repeats a lost request, and loses its
way behind a proxy, since it ignores the route that an answer records.
"""
