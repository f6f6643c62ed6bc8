"""Getting a robot to its waypoints without touching a wall or a peer."""
