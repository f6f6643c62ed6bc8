"""The mission file's tables. `scenario.py` reads the file."""
