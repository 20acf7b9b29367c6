"""A small model that answers questions about one message of a call."""
