"""The network edge: wire events, dialects, REST routes, access and metrics."""
