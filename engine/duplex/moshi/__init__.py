"""Moshi and PersonaPlex, continuous duplex models, in one worker process."""
