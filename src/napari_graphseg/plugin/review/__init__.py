"""Linked orthogonal views of a volume, and anatomical orientation markers."""
