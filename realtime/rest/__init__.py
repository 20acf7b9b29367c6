"""The speech stages over HTTP, as the OpenAI audio API has them."""
