"""Trains the reader, which tells the forms what each message of a call means."""
