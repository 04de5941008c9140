"""The blockwise backend of the adaptive method."""
