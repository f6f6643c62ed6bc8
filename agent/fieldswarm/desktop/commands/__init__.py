"""The commands that run on a desktop, one module each."""
