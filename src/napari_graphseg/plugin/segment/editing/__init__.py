"""The tools that edit and name objects."""
