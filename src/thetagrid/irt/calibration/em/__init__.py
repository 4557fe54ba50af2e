"""The EM algorithm: its two steps, and what speeds them up."""
