"""Keeps each call on disk, as stereo audio and a JSON Lines record."""
