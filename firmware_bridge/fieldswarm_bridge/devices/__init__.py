"""The built-in drivers, one module for each device or protocol."""
