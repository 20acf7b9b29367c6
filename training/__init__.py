"""Trains the default chat model's adapter."""
