"""Where robots drive to make a map."""
