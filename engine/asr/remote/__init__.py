"""Recognition by an OpenAI-compatible service."""
