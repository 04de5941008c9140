"""The benchmark commands, one per module.

A module's name, with hyphens for underscores, is the command's name, and the first line of its
docstring is the command's summary. It defines ``configure_parser(parser)``, which declares the
arguments, and ``run_benchmark(arguments)``, which receives the parsed namespace.
"""
