"""Routes without driving them: how long they take, and files for other autopilots."""
