from textwrap import dedent, indent

import pytest

from imgforge.matrix import load
from imgforge.model.errors import InputError


@pytest.fixture
def images(tmp_path):
    """Loads a matrix whose `images` begin on line 3, and gives its specs by tag."""

    def run(text, top="", native=None):
        path = tmp_path / "matrix.yaml"
        path.write_text(f"version: 1\nimages:\n{indent(dedent(text).strip(), '  ')}\n{dedent(top)}")
        return {spec.tag: spec for spec in load(path, native).images}

    return run


@pytest.fixture
def errors(images):
    def run(text, top=""):
        with pytest.raises(InputError) as caught:
            images(text, top)
        return getattr(caught.value, "errors", (caught.value,))

    return run
