"""Infrastructure and basic types that every other package uses."""
