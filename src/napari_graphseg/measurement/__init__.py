"""Measurements of labeled objects. Every table of the library, viewer and commands is made here."""
