"""Copies data files beside the programs."""

from collections.abc import Iterable

from cubuild.util.ledger import Ledger
from cubuild.util.snapshot import FileSnapshot


def copy_data(copies: Iterable[tuple[str, str]], snapshot: FileSnapshot, ledger: Ledger) -> None:
    """Each copy is a source and an output. An output that someone else wrote is kept."""
    try:
        for source, output in copies:
            if snapshot.digest(output) not in ("", snapshot.digest(source)):
                ledger.data.set_aside_if_changed(output)
            snapshot.copy_if_changed(source, output)
            ledger.data.record(output, snapshot.watch(output), snapshot.digest(output))
    finally:
        ledger.data.save()
