"""The live page and playback."""
