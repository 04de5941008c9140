"""Flags that are generated from `Options` declarations, and the values parsed from them."""

import argparse
from collections.abc import Mapping
from typing import Any, Protocol

from napari_graphseg.cli.console import OPTION_PREFIX, UsageError, format_flag
from napari_graphseg.errors import InvalidInputError
from napari_graphseg.options import AUTOMATIC_KEYWORD, Options, OptionSpec, describe


class MethodDescription(Protocol):
    """The attributes of a seeded or automatic method that its flags are generated from."""

    @property
    def summary(self) -> str: ...

    @property
    def options(self) -> type[Options]: ...


def add_method_flags(
    parser: argparse.ArgumentParser, methods: Mapping[str, MethodDescription], default: str
) -> None:
    """Add ``--method``, and a flag for each option of any of `methods`."""
    summaries = " ".join(f"{name}: {method.summary}" for name, method in methods.items())
    parser.add_argument_group("method").add_argument(
        "-m",
        "--method",
        choices=list(methods),
        default=default,
        metavar="NAME",
        help=_escape_help(f"(default: {default}) {summaries}"),
    )
    add_option_flags(parser, {name: method.options for name, method in methods.items()})


def add_option_flags(
    parser: argparse.ArgumentParser, option_classes: Mapping[str, type[Options]]
) -> None:
    """Add one flag per option name. `option_classes` is keyed by the name to show in the help."""
    specs_by_name: dict[str, dict[str, OptionSpec]] = {}
    for method_name, option_class in option_classes.items():
        for spec in _list_flag_specs(option_class):
            specs_by_name.setdefault(spec.name, {})[method_name] = spec
    group = parser.add_argument_group("options of the method")
    for name, specs_by_method in specs_by_name.items():
        first_spec = next(iter(specs_by_method.values()))
        settings: dict[str, Any]
        if first_spec.type is bool:
            settings = {"action": argparse.BooleanOptionalAction}
        else:
            settings = {"metavar": "FILE" if first_spec.is_array else "VALUE"}
        help_text = _escape_help(_merge_help(specs_by_method, len(option_classes)))
        group.add_argument(format_flag(name), dest=OPTION_PREFIX + name, help=help_text, **settings)


def validate_option_flags(
    arguments: argparse.Namespace, context: str, *option_classes: type[Options]
) -> None:
    """Raise UsageError for a flag that is in none of `option_classes`. `context` names them."""
    valid_names = [
        spec.name for option_class in option_classes for spec in _list_flag_specs(option_class)
    ]
    for name in _get_flag_values(arguments):
        if name not in valid_names:
            valid_flags = ", ".join(map(format_flag, valid_names)) or "none"
            raise UsageError(
                f"{context} has no option {format_flag(name)}. It takes {valid_flags}."
            )


def parse_option_values(
    arguments: argparse.Namespace, option_class: type[Options]
) -> dict[str, Any]:
    """Return the validated options of `option_class` that flags set, other than files."""
    flag_values = _get_flag_values(arguments)
    values = {}
    try:
        for spec in _list_flag_specs(option_class):
            value = flag_values.get(spec.name)
            if value is None or _is_file_argument(spec, value):
                continue
            if value == "":  # This is usually an unset shell variable, and not the default.
                raise UsageError(f"{format_flag(spec.name)} is empty.")
            values[spec.name] = value if isinstance(value, bool) else spec.parse_text(value)
        option_class.parse(values)
    except InvalidInputError as error:
        raise UsageError(str(error), parameter=error.parameter) from error
    return values


def get_option_files(arguments: argparse.Namespace, option_class: type[Options]) -> dict[str, str]:
    """Return the path argument of each array option of `option_class` that a flag sets."""
    flag_values = _get_flag_values(arguments)
    return {
        spec.name: str(flag_values[spec.name])
        for spec in _list_flag_specs(option_class)
        if spec.name in flag_values and _is_file_argument(spec, flag_values[spec.name])
    }


def _list_flag_specs(option_class: type[Options]) -> list[OptionSpec]:
    """List the options that have a flag. A file can supply any array option."""
    return [spec for spec in describe(option_class) if spec.is_array or not spec.supplied]


def _get_flag_values(arguments: argparse.Namespace) -> dict[str, str | bool]:
    return {
        destination.removeprefix(OPTION_PREFIX): value
        for destination, value in vars(arguments).items()
        if destination.startswith(OPTION_PREFIX) and value is not None
    }


def _is_file_argument(spec: OptionSpec, value: str | bool) -> bool:
    return spec.is_array and value not in spec.keywords


def _merge_help(specs_by_method: Mapping[str, OptionSpec], method_count: int) -> str:
    """Join the distinct help texts of a flag. Each names its methods, unless it applies to all."""
    methods_by_help: dict[str, list[str]] = {}
    for method_name, spec in specs_by_method.items():
        methods_by_help.setdefault(_format_help(spec), []).append(method_name)
    return " ".join(
        text if len(names) == method_count else f"[{', '.join(names)}] {text}"
        for text, names in methods_by_help.items()
    )


def _format_help(spec: OptionSpec) -> str:
    if spec.keywords:
        return f"{spec.help} Or the keyword {' or '.join(spec.keywords)}."
    if spec.is_array:
        return spec.help
    choices = f"{', '.join(spec.choices)}; " if spec.choices else ""
    default = AUTOMATIC_KEYWORD if spec.default is None else spec.default
    return f"{spec.help} ({choices}default: {default})"


def _escape_help(text: str) -> str:
    """Escape the %-formatting that argparse applies to help texts."""
    return text.replace("%", "%%")
