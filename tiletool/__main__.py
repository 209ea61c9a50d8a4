"""`python -m tiletool`."""

from tiletool.cli import main

main()
