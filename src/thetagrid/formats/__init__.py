"""Users' files: banks, responses, abilities and other tables."""
