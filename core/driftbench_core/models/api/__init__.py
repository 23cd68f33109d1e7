"""Models behind an OpenAI-compatible chat API."""
