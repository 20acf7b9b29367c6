"""The same call over each protocol: its reply time, and what it costs the server."""
