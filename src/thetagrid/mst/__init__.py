"""Multistage tests: panels, their assembly, routing, and reliability."""
