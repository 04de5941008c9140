"""Painted objects on a large image, solved in windows around them instead of on every pixel."""
