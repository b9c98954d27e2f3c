"""Tells the environment variables that may choose a result from those of the session.

The stamp imports this, so it imports nothing slow.
"""

from collections.abc import Mapping

ANY_VARIABLE = "*"

# These differ between terminals and editors.
_NAMES = frozenset(
    "_ PWD OLDPWD PATH HOME SHLVL SHELL USER LOGNAME HOSTNAME DISPLAY TERM COLORTERM COLUMNS LINES"
    " TMPDIR WINDOWID STY TMUX TMUX_PANE LS_COLORS WSL_INTEROP WT_SESSION"
    " MAKE MAKEFLAGS MAKELEVEL MAKEOVERRIDES MAKE_TERMOUT MAKE_TERMERR TERM_SESSION_ID".split()
)
_PREFIXES = tuple(
    "SSH_ XDG_ TERM_PROGRAM DBUS_ VSCODE_ GNOME_ KONSOLE_ KITTY_ ALACRITTY_ WEZTERM_".split()
)


def is_of_session(name: str) -> bool:
    return name in _NAMES or name.startswith(_PREFIXES) or name.endswith("_PASSWORD")


def value_of(name: str, environ: Mapping[str, str]) -> str | None:
    """`ANY_VARIABLE` stands for all but the session's."""
    if name != ANY_VARIABLE:
        return environ.get(name)
    return ascii(sorted(each for each in environ.items() if not is_of_session(each[0])))
