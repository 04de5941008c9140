"""MkDocs hooks: the front page is the README, and the tables of options come from the code."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

from napari_graphseg.automatic import AUTOMATIC_METHODS
from napari_graphseg.methods import METHODS, Method
from napari_graphseg.options import OptionSpec, describe
from napari_graphseg.restoration.options import ColorizeOptions, InpaintOptions, SelectionOptions

_RESTORATION_OPTIONS = {
    "inpaint": InpaintOptions,
    "select_hole": SelectionOptions,
    "colorize": ColorizeOptions,
}
_TYPE_NAMES = {bool: "true or false", int: "integer", float: "number", str: "text"}


def on_files(files: Files, config: MkDocsConfig) -> Files:
    readme = Path(config.config_file_path).with_name("README.md").read_text("utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Replace each comment such as ``<!-- options: seeded -->`` with its tables."""
    sections = {
        "seeded": _format_methods(METHODS.values()),
        "automatic": _format_methods(AUTOMATIC_METHODS.values()),
        "restoration": (
            f"### `{name}`\n\n{_format_table(options)}"
            for name, options in _RESTORATION_OPTIONS.items()
        ),
    }
    return re.sub(
        r"<!-- options: (\w+) -->", lambda match: "\n\n".join(sections[match[1]]), markdown
    )


def _format_methods(methods: Iterable[Method]) -> Iterable[str]:
    return (
        f"### `{method.name}`\n\n{method.summary}\n\n{_format_table(method.options)}"
        for method in methods
    )


def _format_table(options: type) -> str:
    rows = ["| Option | Default | Values | Meaning |", "|---|---|---|---|"]
    for spec in describe(options):
        values = _format_values(spec)
        rows.append(f"| `{spec.name}` | `{spec.default!r}` | {values} | {spec.help} |")
    return "\n".join(rows)


def _format_values(spec: OptionSpec) -> str:
    if spec.choices:
        return ", ".join(f"`{choice}`" for choice in spec.choices)
    type_name = _TYPE_NAMES.get(spec.type, "array")
    return type_name if spec.low is None else f"{type_name}, {spec.low:.10g} to {spec.high:.10g}"
