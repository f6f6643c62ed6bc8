"""Messages, orders and the replicated log."""
