"""The two papers' own algorithms, loaded only by a mission that names one."""
