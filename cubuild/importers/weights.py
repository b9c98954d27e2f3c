"""The data files that a component's code opens by name when it runs."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cubuild.importers.component import Component
from cubuild.importers.places import Disk, above
from cubuild.verify.finding import some_of

_WEIGHTS = re.compile(r"cnn_[^%.]+|cnn_[^%]+\.(bin|txt)|[^%]*Constants[^%]*\.bin")
_LABELS = re.compile(r"cnn_.*labels(\.txt)?")


@dataclass(frozen=True)
class Weights:
    named: Mapping[str, str]  # each name that the code uses, with the path that it gives
    found: Mapping[str, str]  # the file here for each name, and for the labels

    @property
    def missing(self) -> list[str]:
        return [name for name in self.named if name not in self.found]

    def lack(self, artifact: str) -> str:
        return f"'{artifact}' names weights that are not in its folder: {some_of(self.missing)}"


def find_weights(component: Component, folders: Sequence[str], disk: Disk) -> Weights:
    """`folders` are the user's, and come first."""
    named = _named(component)
    if not named:
        return Weights({}, {})
    places = [each for top in (*folders, component.folder) for each in disk.walk(top, depth=4)]
    places += component.packed
    found = {}
    for name in named:
        # A hardware support package turns the spaces in a layer's name into underscores.
        spellings = dict.fromkeys((name, name.replace(" ", "_")))
        files = (disk.find(place, spelling) for place in places for spelling in spellings)
        if file := next(filter(None, files), None):
            found[name] = file
    for folder in dict.fromkeys(map(posixpath.dirname, list(found.values()))):
        for file in disk.files(folder):
            if _LABELS.fullmatch(name := posixpath.basename(file)):
                found.setdefault(name, file)
    return Weights(named, found)


def folder_left_behind(component: Component, weights: Weights, disk: Disk) -> str | None:
    """Where MATLAB wrote the missing weights, if the code was moved away from them."""
    for path in (weights.named[name] for name in weights.missing[:1]):
        tail = path[max(path.find("codegen/"), 0) :]
        for up in above(component.folder) if "/" in tail else ():
            if file := disk.find(up, tail):
                return posixpath.dirname(file)
    return None


def _named(component: Component) -> dict[str, str]:
    """Any other file that the code names is the user's input or output, and is left alone."""
    has_constants = "CODER_DATA_PATH" in component.reach.words or any(
        "readDnnConstants" in word for word in component.reach.words
    )
    named = {}
    for scanned in component.reach.files.values():
        for path in scanned.file_names:
            folder, name = posixpath.split(path)
            is_data = re.fullmatch(r"[^%]+\.bin", name) and not scanned.has_main
            # With no extension, only a folder tells a file's name from a layer's.
            is_weights = _WEIGHTS.fullmatch(name) and ("." in name or folder)
            if is_weights or (is_data and (has_constants or "codegen" in folder.split("/"))):
                named[name] = path
    return named
