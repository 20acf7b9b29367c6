"""Bookings by SIP and by WebRTC, over a network that loses and reorders packets."""
