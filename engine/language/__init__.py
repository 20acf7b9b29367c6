"""Facts about languages and text that several stages need."""
