"""Lines that Twilio or Telnyx deliver as a media stream, and steer by markup and REST."""
