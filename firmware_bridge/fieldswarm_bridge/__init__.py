"""Sensors, poses and drives behind three small protocols."""
