"""Models whose version pins clash with the server's run in processes of their own."""
