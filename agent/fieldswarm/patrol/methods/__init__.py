"""One module for each patrol method."""
