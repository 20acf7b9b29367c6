"""The caller's side of a session: from bytes to transcribed turns."""
