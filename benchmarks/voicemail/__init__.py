"""How well an outbound call tells a person from a machine."""
