"""The blockwise backend of the random walker."""
