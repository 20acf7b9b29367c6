"""The session runner and the state that it owns."""
