"""What the adapters in `units/` and `frames/` share: a model that is fed audio and speaks."""
