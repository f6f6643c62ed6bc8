"""The parts of the I/O-free robot in robot.py."""
