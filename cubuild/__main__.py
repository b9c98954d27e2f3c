"""The entry point."""

import gc
import sys

from cubuild.engine import stamp


def main() -> None:
    if stamp.replay(sys.argv[1:]):
        return
    # Importing and planning make many objects and little garbage.
    gc.set_threshold(200_000)
    from cubuild.cli.main import cli

    try:
        cli(prog_name="cubuild")
    finally:
        gc.freeze()  # spares the interpreter a last collection on its way out


if __name__ == "__main__":
    main()
