"""The controllers that propagate, link, display and edit tracks."""
