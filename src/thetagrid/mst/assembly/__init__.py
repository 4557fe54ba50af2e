"""Assembling panels from a bank by mixed-integer programming."""
