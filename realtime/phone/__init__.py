"""Telephone calls, as the media streams of Twilio and Telnyx deliver them."""
