"""From an experiment file to validated conditions."""
