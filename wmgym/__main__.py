"""`python -m wmgym` is the `wmgym` command."""

from wmgym.cli.main import main

main()
