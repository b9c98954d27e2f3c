"""The options of every command that may reach a board."""

import functools
from collections.abc import Callable
from typing import Any

import click

from cubuild.machines.access import Access

on_board_option = click.option(
    "--on-board", is_flag=True, help="Build on the target's board, with its own compilers."
)


def asked_jobs() -> int | None:
    """-j if it was given. Its default suits this machine, and not a board."""
    jobs: int | None = click.get_current_context().params["jobs"]
    return jobs


def board_options(command: Callable[..., None]) -> Callable[..., None]:
    """Hands them over as `access`."""

    @click.option(
        "--ssh", metavar="[USER@]HOST[:PORT]", help="The board, in place of the target's."
    )
    @click.option("--accept-host-key", is_flag=True, help="Trust a host that is not yet known.")
    @functools.wraps(command)
    def wrapper(*, ssh: str | None, accept_host_key: bool, **options: Any) -> None:
        command(access=Access(ssh, accept_host_key), **options)

    return wrapper
