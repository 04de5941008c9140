"""The "Segment automatically" widget."""
