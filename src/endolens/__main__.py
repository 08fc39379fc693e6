"""Run the command line as `python -m endolens`."""

from endolens.cli.main import main

main()
