"""Distances to scores."""
