"""Finds the passages of an agent's documents that answer a caller's question."""
