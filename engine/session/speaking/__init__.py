"""The assistant's side of a session: from a reason to reply to audio at playback pace."""
