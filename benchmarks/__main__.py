"""The entry point: ``python -m benchmarks COMMAND [ARGUMENTS]``."""

import argparse
import ast
import sys
from importlib import import_module
from pathlib import Path

COMMANDS_DIRECTORY = Path(__file__).with_name("commands")


def find_commands() -> dict[str, Path]:
    """Return the source file of each command, by command name."""
    paths = sorted(COMMANDS_DIRECTORY.glob("[!_]*.py"))
    return {path.stem.replace("_", "-"): path for path in paths}


def read_docstring(path: Path) -> str:
    """Return a module's docstring without importing the module or its dependencies."""
    return ast.get_docstring(ast.parse(path.read_bytes())) or ""


def main(argv: list[str]) -> None:
    """Import and run the command that `argv` names."""
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Reproduce the figures in the manual."
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, path in find_commands().items():
        docstring = read_docstring(path)
        subparser = subparsers.add_parser(
            name,
            help=docstring.partition("\n")[0],
            description=docstring,
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        if argv[:1] == [name]:
            module = import_module(f"benchmarks.commands.{path.stem}")
            module.configure_parser(subparser)
            subparser.set_defaults(run_benchmark=module.run_benchmark)
    arguments = parser.parse_args(argv)
    arguments.run_benchmark(arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
