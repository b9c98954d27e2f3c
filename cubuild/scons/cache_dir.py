"""A CacheDir that gives out a target only if the files that its tools read are the same here."""

import glob
import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import SCons.Action
from SCons.CacheDir import CacheDir

from cubuild.scons.hidden_inputs import HiddenInputs
from cubuild.scons.session import SESSION_KEY
from cubuild.util.files import write_if_changed

_LIST = ".reads"


class CheckedCacheDir(CacheDir):  # type: ignore[misc]
    """Stores a variant of a target for each list of hidden inputs, with the list beside it."""

    def cachepath(self, node: Any) -> tuple[str | None, str | None]:
        folder, file = super().cachepath(node)
        return folder, file and file + getattr(node.attributes, "cubuild_variant", "")

    def retrieve(self, node: Any) -> bool:
        if not self.is_enabled():
            return False
        plain = super().cachepath(node)[1]
        for file in sorted(glob.glob(f"{glob.escape(plain)}.*{_LIST}")):
            hidden = _hidden_inputs(node)
            with suppress(OSError):  # the cache may be pruned meanwhile
                if hidden.matches(reads := Path(file).read_bytes()):
                    node.attributes.cubuild_variant = file[len(plain) : -len(_LIST)]
                    if not super().retrieve(node):
                        continue
                    if SCons.Action.execute_actions:
                        hidden.adopt(reads)
                    return True
        node.attributes.cubuild_variant = ""
        return bool(super().retrieve(node))

    def push(self, node: Any) -> Any:
        if not self.is_enabled() or self.is_readonly() or node.nocache:
            return None
        if (hidden := _hidden_inputs(node)).is_tracked:
            if not (reads := hidden.shareable()):
                return None
            node.attributes.cubuild_variant = f".{hashlib.sha256(reads).hexdigest()[:16]}"
            with suppress(OSError):  # SCons warns of a cache that takes no files
                write_if_changed(Path(f"{self.cachepath(node)[1]}{_LIST}"), reads)
        return super().push(node)


def _hidden_inputs(node: Any) -> HiddenInputs:
    return HiddenInputs(node.get_build_env()[SESSION_KEY].top, node)
