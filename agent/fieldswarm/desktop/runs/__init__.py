"""A finished mission, its map, and the folder that holds them."""
