"""Computerized adaptive tests."""
