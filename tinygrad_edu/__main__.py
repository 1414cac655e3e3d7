"""`python -m tinygrad_edu` is the `tinygrad-edu` command."""

from tinygrad_edu.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
