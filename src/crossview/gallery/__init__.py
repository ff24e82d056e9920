"""Stored embeddings: adding, searching, erasing, and grouping into individuals."""
