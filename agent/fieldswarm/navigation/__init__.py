"""Routes, following them, and right of way."""
