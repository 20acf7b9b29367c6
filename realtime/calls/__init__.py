"""What all calls share, whatever their protocol: admission, lifetime, limits and draining."""
