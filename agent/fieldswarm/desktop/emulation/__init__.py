"""Real daemons and a real broker, on simulated hardware."""
