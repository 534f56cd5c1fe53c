import pytest

from imgforge.model.errors import InputError
from imgforge.publish import parse_repository
from imgforge.publish.names import fingerprint_tag


@pytest.mark.parametrize("text", ["example.com/ml/train", "localhost:5000/x", "docker.io/me/x"])
def test_a_repository_is_kept_as_written(text):
    assert str(parse_repository(text)) == text


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("example.com/train:v1", "use example.com/train$"),
        (f"example.com/train@sha256:{'0' * 64}", "use example.com/train$"),
        ("localhost:5000", "use localhost:5000/train"),
        ("example.com", "host/path"),
        ("me/train", "docker.io/me/train"),
        ("https://example.com/train", "no scheme"),
        ("example.com/Train", "lower-case"),
    ],
)
def test_a_bad_repository_is_refused_with_advice(text, advice):
    with pytest.raises(InputError, match=advice):
        parse_repository(text)


def test_a_tag_must_leave_room_for_its_fingerprint():
    assert len(fingerprint_tag("t" * 115, "f" * 64)) == 128
    with pytest.raises(InputError, match="115 characters"):
        fingerprint_tag("t" * 116, "f" * 64)
