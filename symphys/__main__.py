"""``python -m symphys``."""

from symphys.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
