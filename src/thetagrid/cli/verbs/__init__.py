"""One module to a verb. Each defines `command` and imports nothing heavy until it is called."""
