"""Prepares written text for a voice: clauses, and words as they are spoken."""
