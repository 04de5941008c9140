"""Generate training samples.

The CPU draws the geometry (`scenes`), the target and its strokes (`prompts`) and the parameters of
an imaging modality (`appearance`). The training device renders them (`rendering`, `acquisition`).

Geometry is always (Z, Y, X), with Z = 1 for a 2D sample. Lengths are in pixels. A literal in a call
to a `Sampler` method is a parameter of the training distribution, and is named by its assignment.
"""
