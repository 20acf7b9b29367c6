"""Whisper on ONNX Runtime, the default recognizer."""
