"""Messages, membership and the replicated log."""
