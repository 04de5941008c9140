"""Background jobs, and the layers that display their results."""
