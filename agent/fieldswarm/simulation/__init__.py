"""Worlds, faults, and the virtual network and clock."""
