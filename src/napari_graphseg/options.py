"""Option declarations, from which validation, widget controls and command-line flags derive."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Self, get_args, get_type_hints

import numpy as np

from napari_graphseg.errors import InvalidInputError

AUTOMATIC_KEYWORD = "auto"
"""The text form of None, the value with which a method chooses an option's value itself."""

_ACCEPTED_TYPES: dict[type, type | UnionType] = {
    bool: bool | np.bool_,
    int: Integral,
    float: Real,
    str: str,
}
_TYPE_DESCRIPTIONS = {bool: "True or False", int: "an integer", float: "a number", str: "a string"}
_BOOLEANS_BY_TEXT = {"true": True, "false": False}


@dataclass(frozen=True)
class OptionSpec:
    """The description of one option.

    Attributes
    ----------
    name : str
        The keyword, which also determines the flag and the key in saved files.
    type : type
        ``bool``, ``int``, ``float``, ``str`` or ``numpy.ndarray``.
    default : object
        The default value.
    optional : bool
        Whether None is valid. It lets the method choose the value.
    help : str
        The text of the tooltip and of ``--help``.
    low, high : float or None
        The inclusive bounds of a number.
    choices : tuple of str or None
        The valid values of a string.
    advanced : bool
        Whether the widget shows the control in its advanced section.
    supplied : bool
        Whether front ends set the value themselves and show no control.
    keywords : tuple of str
        The strings that an array option accepts in place of an array.
    has_class_axis : bool
        Whether an array option may hold one map per label along an extra axis.
    """

    name: str
    type: type
    default: Any
    optional: bool
    help: str
    low: float | None = None
    high: float | None = None
    choices: tuple[str, ...] | None = None
    advanced: bool = False
    supplied: bool = False
    keywords: tuple[str, ...] = ()
    has_class_axis: bool = False

    @property
    def is_array(self) -> bool:
        """Whether the value is an array, which front ends take from a file or a layer."""
        return self.type is np.ndarray

    def validate(self, value: Any) -> None:
        """Raise InvalidInputError if `value` has the wrong type, or is not a valid value."""
        if (value is None and self.optional) or self.type not in _ACCEPTED_TYPES:
            return
        if not isinstance(value, _ACCEPTED_TYPES[self.type]):
            raise self._create_type_error(value)
        if self.choices and value not in self.choices:
            raise InvalidInputError(
                f"Unknown {self.name} {value!r}. Use {', '.join(self.choices)}."
            )
        self._validate_range(value)

    def parse_text(self, text: str) -> Any:
        """Convert the text of a flag or a text field to the option's type.

        Parameters
        ----------
        text : str
            Empty text is None for an optional option, and the default for any other. ``"auto"``
            is None for an optional option, unless it is one of `choices`.

        Returns
        -------
        object
            The value. `validate` checks its range.

        Raises
        ------
        InvalidInputError
            If `text` is not a literal of the option's type.

        Examples
        --------
        >>> spec = OptionSpec("sigma", float, None, optional=True, help="")
        >>> spec.parse_text(" 1e-3 "), spec.parse_text("auto")
        (0.001, None)
        """
        text = text.strip()
        if not text:
            return None if self.optional else self.default
        if self.optional and text == AUTOMATIC_KEYWORD and text not in (self.choices or ()):
            return None
        if self.is_array:
            return text
        try:
            return _BOOLEANS_BY_TEXT[text.lower()] if self.type is bool else self.type(text)
        except (KeyError, ValueError):
            raise self._create_type_error(text) from None

    def _validate_range(self, value: Any) -> None:
        if self.low is None and self.high is None:
            return
        low = -np.inf if self.low is None else self.low
        high = np.inf if self.high is None else self.high
        if not low <= value <= high:
            raise InvalidInputError(
                f"{self.name}={value} is out of range. Use {low:g} to {high:g}."
            )

    def _create_type_error(self, value: object) -> InvalidInputError:
        return InvalidInputError(
            f"{self.name}={value!r} is invalid: expected {_TYPE_DESCRIPTIONS[self.type]}.",
            parameter=self.name,
        )


def option(default: Any, help: str, **details: Any) -> Any:
    """Declare a field of an `Options` subclass.

    Parameters
    ----------
    default : object
        The default value.
    help : str
        The text of the tooltip and of ``--help``.
    **details
        Further attributes of `OptionSpec`, such as `low`, `high` and `choices`.

    Returns
    -------
    dataclasses.Field

    Examples
    --------
    >>> @dataclass(frozen=True, kw_only=True)
    ... class ThresholdOptions(Options):
    ...     level: float = option(0.5, "The threshold.", low=0.0, high=1.0)
    >>> ThresholdOptions(level=0.25).level
    0.25
    """
    return field(default=default, metadata={"help": help, **details})


def describe(options: type) -> list[OptionSpec]:
    """List the options of an `Options` subclass, in the order of declaration.

    Examples
    --------
    >>> [(spec.name, spec.default) for spec in describe(Options)]
    [('rgb', None)]
    """
    type_hints = get_type_hints(options)
    specs = []
    for option_field in fields(options):
        type_hint = type_hints[option_field.name]
        value_types = get_args(type_hint) or (type_hint,)
        spec = OptionSpec(
            option_field.name,
            value_types[0],
            option_field.default,
            optional=NoneType in value_types,
            **option_field.metadata,
        )
        specs.append(spec)
    return specs


@dataclass(frozen=True, kw_only=True)
class Options:
    """The base class of each method's options.

    Instances are validated on construction and immutable, so a worker thread can use one while
    the user edits the controls.
    """

    rgb: bool | None = option(
        None,
        "Whether the channels are red, green, blue and optionally alpha. "
        "By default it is inferred from the pixel values.",
        supplied=True,
    )

    def __post_init__(self) -> None:
        for spec in describe(type(self)):
            spec.validate(getattr(self, spec.name))

    @property
    def min_label_count(self) -> int:
        """The number of labels that the seeds must have."""
        return 2

    @property
    def extra_bytes_per_pixel(self) -> int:
        """The peak memory that these options add to their method's estimate."""
        return 0

    def get_prior_ids(
        self, shape: tuple[int, ...], seed_ids: Sequence[int] = (), /
    ) -> np.ndarray | None:
        """Return the label ids that these options supply, without seeds, to an image of `shape`."""
        return None

    def get_label_dtype(self, seed_dtype: np.dtype) -> np.dtype:
        """Return the dtype of the labels for seeds of `seed_dtype`."""
        return seed_dtype

    def get_label_image_ids(self, shape: tuple[int, ...]) -> np.ndarray | None:
        """Return the ids in a label image of `shape` that these options supply, or None."""
        return None

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Build the options from keyword values. Raise InvalidInputError for an unknown name."""
        valid_names = sorted(option_field.name for option_field in fields(cls))
        unknown_names = sorted(set(values) - set(valid_names))
        if unknown_names:
            raise InvalidInputError(
                f"Unknown option {unknown_names[0]!r}. Use {', '.join(valid_names)}."
            )
        return cls(**values)
