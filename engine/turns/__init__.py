"""The turn policy: pure judges of what the caller did, and tables that act on the verdicts."""
