"""Piper, the default voice."""
