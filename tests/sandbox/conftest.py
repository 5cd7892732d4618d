from tests.support.confined import home  # noqa: F401
