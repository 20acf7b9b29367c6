"""Chat models that write the reply."""
