"""The entry point."""


def main() -> None:
    from cubuild.cli.main import cli

    cli(prog_name="cubuild")


if __name__ == "__main__":
    main()
