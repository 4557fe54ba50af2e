"""From missing cells to tasks, and from their results to the store."""
