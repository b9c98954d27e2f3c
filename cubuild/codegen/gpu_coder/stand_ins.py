"""The headers that cubuild supplies where a folder lacks MATLAB's own."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from cubuild.codegen.gpu_coder.includes import IncludeGraph
from cubuild.codegen.gpu_coder.paths import CachedFileSystem, stem_of

TEMPLATE_FOLDER = Path(__file__).parent / "templates"
TYPES_HEADER = "tmwtypes.h"
MEMORY_MANAGER = "MWMemoryManager"

# Each support file's template. Its header ends in .h up to R2019b, and in .hpp after that.
_TEMPLATES = {
    "MWCudaDimUtility": "thread_indexes.h",
    "MWLaunchParametersUtilities": "launch_parameters.h",
    "MWCudaMemoryFunctions": "allocation.h",
    MEMORY_MANAGER: "memory_manager.h",
}
_ENDINGS = (".h", ".hpp")


def stand_ins(graph: IncludeGraph) -> dict[str, str]:
    """Return the template for each included header that cubuild supplies."""
    known = {stem + ending: name for stem, name in _TEMPLATES.items() for ending in _ENDINGS}
    if "gcmemory" in graph.words:  # the manager's classes, which only MATLAB's header has
        known = {name: each for name, each in known.items() if stem_of(name) != MEMORY_MANAGER}
    known[TYPES_HEADER] = TYPES_HEADER
    return {name: known[name] for name in graph.outside if name in known}


def stand_in_texts(graph: IncludeGraph) -> dict[str, str]:
    supplied = stand_ins(graph).items()
    return {name: (TEMPLATE_FOLDER / template).read_text("utf-8") for name, template in supplied}


def replaced_stems(fs: CachedFileSystem, search: Sequence[str]) -> Iterator[str]:
    """Yield the support files that have no header. A stand-in does their source's work too."""
    for stem in _TEMPLATES:
        if not any(fs.find(folder, stem + ending) for folder in search for ending in _ENDINGS):
            yield stem
