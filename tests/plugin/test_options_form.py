import numpy as np
import pytest

from napari_graphseg.options import OptionSpec
from napari_graphseg.plugin.controls import options_form


def make_spec(name, option_type, default, optional=False, **fields):
    return OptionSpec(name, option_type, default, optional, help="", **fields)


SPECS = [
    make_spec("tolerance", float, 1e-9, advanced=True),
    make_spec("beta", float, None, optional=True),
    make_spec("rounds", int, 3),
    make_spec("smooth", bool, True),
    make_spec("texture", bool, None, optional=True),
    make_spec("cost", str, "step", choices=("ridge", "step")),
    make_spec("edges", np.ndarray, None, optional=True),
    make_spec("rgb", bool, None, supplied=True),
]


@pytest.fixture
def form(qapp, viewer_model, monkeypatch):
    monkeypatch.setattr(options_form, "describe", lambda _: SPECS)
    return options_form.OptionsForm(viewer_model, object)


def test_unmodified_form_returns_the_defaults(form):
    assert form.get_values() == {s.name: s.default for s in SPECS if not s.supplied}
    assert list(form.advanced) == [form.controls["tolerance"]]


def test_edits_are_parsed_and_signaled(form, viewer_model):
    changes = []
    form.connect_changed(lambda: changes.append(form.get_values()))
    layer = viewer_model.add_image(np.eye(4))
    form.controls["beta"].value = " 2e3 "
    form.controls["rounds"].value = ""
    form.controls["edges"].select_layer(layer)
    assert [changes[-1][name] for name in ("beta", "rounds", "edges")] == [2000, 3, layer]


@pytest.mark.parametrize(("name", "text"), [("beta", "1,5"), ("rounds", "2.5")])
def test_invalid_number_names_its_option(form, name, text):
    form.controls[name].value = text
    with pytest.raises(ValueError, match=f"{name}='{text}' is invalid"):
        form.get_values()
