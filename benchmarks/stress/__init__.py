"""The stress test of the widgets: random actions, and the invariants that must survive them."""
