"""Chat models that run in this process, on either runtime."""
