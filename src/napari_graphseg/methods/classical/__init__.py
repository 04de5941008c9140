"""The seeded methods of the literature, on a graph of pixels or superpixels."""
