"""Duplex models: what decides, unit by unit, whether to listen or to speak."""
