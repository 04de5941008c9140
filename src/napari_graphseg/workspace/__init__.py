"""The state of an annotation project and the operations on it, independent of any viewer."""
