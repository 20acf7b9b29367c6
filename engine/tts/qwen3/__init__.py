"""Qwen3-TTS, in a worker process."""
