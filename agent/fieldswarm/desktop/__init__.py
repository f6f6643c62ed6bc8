"""All that a robot never loads."""
