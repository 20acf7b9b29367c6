"""Client side of a call. Loads no model runtime."""
