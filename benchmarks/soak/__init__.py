"""Long and heavy runs against the real server, in a process of its own, over real sockets."""
