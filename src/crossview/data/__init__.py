"""Layouts to one table of images; decoding; splits; synthetic people."""
