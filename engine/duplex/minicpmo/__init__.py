"""MiniCPM-o 4.5, a native duplex model, in worker processes."""
