"""The session object that a Realtime client reads and updates."""
