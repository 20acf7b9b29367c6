"""Sessions, duplex models and the speech stages. Knows nothing of sockets or wire names."""
