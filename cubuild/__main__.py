"""The entry point."""

import sys

from cubuild.engine import stamp


def main() -> None:
    if not stamp.replay(sys.argv[1:]):
        from cubuild.cli.main import cli

        cli(prog_name="cubuild")


if __name__ == "__main__":
    main()
