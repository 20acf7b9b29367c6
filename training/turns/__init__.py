"""Fits the weights by which pauses and noises are judged."""
