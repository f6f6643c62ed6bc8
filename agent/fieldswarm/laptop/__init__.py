"""The operator's end of the link: commands, the live page, and the keys of a fleet."""
