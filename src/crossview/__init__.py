"""Re-identification from a few hundred labelled identities, without a GPU."""
