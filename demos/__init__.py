"""Example programs and the browser page."""
