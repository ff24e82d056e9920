"""The two papers' tables and figures, rebuilt beside the published ones."""
