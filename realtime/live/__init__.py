"""OpenAI's Live API: audio flows both ways all the time, and the server takes the turns."""
