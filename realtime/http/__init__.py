"""HTTP and WebSocket plumbing that all routes share."""
