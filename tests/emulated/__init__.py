"""Stand-ins for hardware, written from the devices' register maps and wire formats."""
