"""Patrol missions: estimators, and where to go next."""
