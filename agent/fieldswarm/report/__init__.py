"""Run folders and pages."""
