"""Run the command line: `python -m stagewise`."""

from stagewise._cli import main

main()
