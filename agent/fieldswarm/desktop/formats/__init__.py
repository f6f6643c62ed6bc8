"""Reads users' areas and logs."""
