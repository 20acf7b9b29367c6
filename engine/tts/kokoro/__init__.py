"""Kokoro, the voice of the `cpu-large` profile."""
