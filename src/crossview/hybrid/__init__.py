"""Deep LDA on Fisher networks."""
