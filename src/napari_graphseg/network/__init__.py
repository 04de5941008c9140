"""The network that gives the graph its edge weights and node priors."""
