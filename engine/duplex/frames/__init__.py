"""The adapter for continuous duplex models, which work a frame at a time and have no turns."""
