"""Realtime calls over WebRTC. Only `routes.py` can be imported without the `webrtc` extra."""
