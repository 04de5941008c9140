"""The parts of the ``features`` command: definitions, measurement and reporting."""
