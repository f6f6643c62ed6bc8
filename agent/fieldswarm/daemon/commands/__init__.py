"""The commands that run on a robot."""
