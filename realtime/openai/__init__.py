"""The OpenAI Realtime protocol, in its four dialects."""
