"""Sample formats, resampling, voice detection and echo cancellation."""
