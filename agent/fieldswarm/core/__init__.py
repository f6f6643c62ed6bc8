"""One robot, without I/O: its mission state, commands, safety gate and sampling."""
