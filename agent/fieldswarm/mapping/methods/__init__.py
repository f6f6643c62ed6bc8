"""One module for each mapping method."""
