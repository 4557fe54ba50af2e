"""Figures of results and of banks."""
