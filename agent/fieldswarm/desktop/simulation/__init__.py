"""Worlds, vehicles, faults, and the virtual network and clock."""
