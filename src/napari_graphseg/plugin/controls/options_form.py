"""Controls that are generated from the declared options of a method."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from magicgui.widgets import CheckBox, ComboBox, Container, LineEdit
from napari import Viewer
from napari.layers import Image, Labels

from napari_graphseg.options import OptionSpec, describe
from napari_graphseg.plugin.controls.layer_selectors import LayerComboBox
from napari_graphseg.plugin.controls.layout import create_container

OptionControl = CheckBox | ComboBox | LineEdit

_AUTOMATIC_TEXT = "automatic"
_OPTION_TITLES = {
    "exclude_border": "Exclude objects on the border",
    "max_size": "Largest size (px)",
    "min_size": "Smallest size (px)",
    "n_labels": "Number of regions",
    "prior": "Initial segmentation",
    "sam": "Segment Anything",
    "sam_model": "SAM model",
    "snap": "Boundary refinement (px)",
}
"""The control labels that differ from the option's name."""


class OptionsForm:
    """One control for each option of an options class, except the `excluded_names`.

    Attributes
    ----------
    controls : dict
        The controls, by option name.
    basic, advanced : Container
        The same controls, grouped by `OptionSpec.advanced`.
    """

    def __init__(
        self, viewer: Viewer, options_class: type, excluded_names: Collection[str] = ()
    ) -> None:
        specs = describe(options_class)
        self._specs = [spec for spec in specs if not (spec.supplied or spec.name in excluded_names)]
        self.controls = {spec.name: _create_control(viewer, spec) for spec in self._specs}
        self.basic = self._create_group(is_advanced=False)
        self.advanced = self._create_group(is_advanced=True)

    @property
    def layer_controls(self) -> list[LayerComboBox]:
        """The controls of the array options."""
        return [control for control in self.controls.values() if isinstance(control, LayerComboBox)]

    def get_values(self) -> dict[str, Any]:
        """Return the options by name. The value of an array option is its selected layer.

        Raises
        ------
        InvalidInputError
            If the text of a control cannot be parsed.
        """
        return {spec.name: _read_control(spec, self.controls[spec.name]) for spec in self._specs}

    def set_values(self, values: Mapping[str, object]) -> None:
        """Set the options in `values`, and reset the others to their defaults."""
        for spec in self._specs:
            control = self.controls[spec.name]
            value = values.get(spec.name, spec.default)
            if isinstance(control, LayerComboBox):
                control.select_layer(value)
            elif isinstance(control, LineEdit):
                control.value = _format_value(value)
            else:
                control.value = value

    def set_visible(self, is_visible: bool) -> None:
        """Show or hide both groups. An empty group stays hidden."""
        for group in (self.basic, self.advanced):
            group.visible = is_visible and len(group) > 0

    def connect_changed(self, callback: Callable[[], None]) -> None:
        """Call `callback` whenever a control changes."""
        for control in self.controls.values():
            control.changed.connect(callback)

    def _create_group(self, *, is_advanced: bool) -> Container:
        names = [spec.name for spec in self._specs if spec.advanced == is_advanced]
        return create_container([self.controls[name] for name in names], labels=True)


class _DeferredLineEdit(LineEdit):
    """A text field whose typed value takes effect when editing finishes.

    Otherwise, each prefix of a model name would be looked up online.
    """

    def __init__(self, value: str) -> None:
        super().__init__(value=value)
        self.accepted_text = value
        self.changed.connect(self._on_changed)
        self.native.editingFinished.connect(self._on_editing_finished)

    def _on_changed(self, text: str) -> None:
        if not self.native.isModified():  # The text was set from code.
            self.accepted_text = text

    def _on_editing_finished(self) -> None:
        self.native.setModified(False)
        self.changed.emit(self.value)


def get_option_title(name: str) -> str:
    """Return the label of the control for the option `name`."""
    return _OPTION_TITLES.get(name) or name.replace("_", " ").capitalize()


def _create_control(viewer: Viewer, spec: OptionSpec) -> OptionControl:
    control: OptionControl
    title = get_option_title(spec.name)
    if spec.is_array:
        control = LayerComboBox(viewer, (Image, Labels))
    elif spec.type is bool and not spec.optional:
        control = CheckBox(value=spec.default, text=title)
    elif spec.type is bool or spec.choices:
        control = ComboBox(choices=_list_choices(spec), value=spec.default)
    else:
        # Numbers get a text field, because a spin box rounds 1e-6 to 0 and cannot be empty.
        field_class = _DeferredLineEdit if spec.type is str else LineEdit
        control = field_class(value=_format_value(spec.default))
        control.native.setPlaceholderText(_AUTOMATIC_TEXT if spec.optional else str(spec.default))
    control.label = title
    control.tooltip = spec.help
    return control


def _list_choices(spec: OptionSpec) -> list[tuple[str, object]]:
    choices: list[tuple[str, object]] = [(_AUTOMATIC_TEXT, None)] if spec.optional else []
    if spec.type is bool:
        return [*choices, ("yes", True), ("no", False)]
    return [*choices, *((str(choice), choice) for choice in spec.choices or ())]


def _format_value(value: object) -> str:
    return "" if value is None else str(value)


def _read_control(spec: OptionSpec, control: OptionControl) -> object:
    if isinstance(control, LayerComboBox):
        return control.layer
    if not isinstance(control, LineEdit):
        return control.value
    text = control.accepted_text if isinstance(control, _DeferredLineEdit) else control.value
    return spec.parse_text(text)
