"""The "Inpaint" and "Colorize" widgets."""
