"""Scores what a chat model says to typed questions."""
