"""Readers of seeds, masks and priors."""
