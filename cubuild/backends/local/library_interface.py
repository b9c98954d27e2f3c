"""What a link takes from a shared library. While that is unchanged, its users are not relinked."""

from cubuild.util.hashing import digest_of
from cubuild.util.snapshot import FileSnapshot

INTERFACE_PREFIX = "interface:"


def interface_record(snapshot: FileSnapshot, path: str, earlier: str = "") -> str:
    """Return `earlier` if the library still has that interface, and otherwise a new record."""
    if not (content := snapshot.digest(path)):
        return ""
    head = f"{INTERFACE_PREFIX}{content}:"
    if earlier.startswith(head):
        return earlier
    interface = _interface_digest(snapshot.absolute(path)) or content
    return earlier if earlier.endswith(f":{interface}") else head + interface


def _interface_digest(path: str) -> str | None:
    from cubuild.audit import elf
    from cubuild.audit.region import Region, UnreadableError

    try:
        with open(path, "rb") as stream:
            library = elf.Elf(Region(stream, 0, stream.seek(0, 2)))
            tags = elf.DT_NEEDED, elf.DT_SONAME, elf.DT_RPATH, elf.DT_RUNPATH
            warnings = (s.name for s in library.sections if s.name.startswith(".gnu.warning"))
            places = library.symbol_places(elf.SHT_DYNSYM)
            return digest_of(
                (library.cpu, library.type, library.flags),
                [library.dynamic_strings(tag) for tag in tags],
                (library.needed_versions(), library.defined_versions()),
                [(name, [each.read() for each in library.named(name)]) for name in warnings],
                # A program may hold a copy of a variable, with its size, alignment and aliases.
                [
                    (*symbol, *(() if symbol.type == elf.STT_FUNC else place))
                    for symbol, place in zip(library.symbols(elf.SHT_DYNSYM), places, strict=True)
                ],
            )
    except (OSError, UnreadableError):
        return None
