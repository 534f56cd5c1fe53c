from tests.services.loopback import serve  # noqa: F401
