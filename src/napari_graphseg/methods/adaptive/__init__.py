"""The default method, which tunes itself from the strokes. `recipe` has the outline."""
