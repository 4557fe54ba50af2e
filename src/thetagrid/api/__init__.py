"""The public functions, one module to a command."""
