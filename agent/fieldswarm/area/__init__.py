"""Free space, frames, and the files that they come from."""
