"""Vectors and labels to a projection."""
