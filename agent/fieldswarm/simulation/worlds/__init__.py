"""What the simulated sensors read."""
