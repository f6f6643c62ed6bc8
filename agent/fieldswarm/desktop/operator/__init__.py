"""The operator's end of the link: commands, a copy of the log, and a fleet's keys."""
