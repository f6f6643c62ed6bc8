"""What the `adaptive` patrol makes of each sort of reading."""
