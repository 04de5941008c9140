"""The "Object table" widget: live measurements of a Labels layer."""
