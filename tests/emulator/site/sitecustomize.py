"""Python imports this at start-up when `environment()` has put its folder on the path."""

from tests.emulator import install

install()
