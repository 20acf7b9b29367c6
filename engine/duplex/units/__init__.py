"""Runs a native duplex model that hears whole units of audio and makes its own speech."""
