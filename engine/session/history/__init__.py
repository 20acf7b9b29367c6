"""What has been said, and the prompt that it makes."""
