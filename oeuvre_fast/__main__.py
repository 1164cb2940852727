"""`python -m oeuvre_fast` is the `oeuvre` command."""

from oeuvre_fast.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
