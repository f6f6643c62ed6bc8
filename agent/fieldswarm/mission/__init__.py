"""The mission file: its tables, and reading it."""
