"""Where a kernel's parameters lie in its argument block, as its PTX or its cubin says."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from cubuild.verify.binary import Binary
from cubuild.verify.elf import Elf
from cubuild.verify.fatbin import content_of
from cubuild.verify.region import Region, opened

_COMMENT = re.compile(r'"[^"\n]*"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_TYPE = re.compile(r"\.([busf])(8|16|32|64|128)\b")
_FLOATS = {"f32": "float32", "f64": "float64"}

# Attributes in a cubin's .nv.info section, which NVIDIA does not document. Only sized ones
# have more than a header. The second kind of parameter entry is for blocks over 4 KB.
_SIZED, _PARAMETER, _LARGE_PARAMETER = 4, 0x17, 0x45


@dataclass(frozen=True)
class Slot:
    offset: int
    size: int
    dtype: str | None = None  # PTX names floats, but not signs, pointers or what they point to


def slots_of(binary: Binary, symbol: str) -> tuple[Slot, ...]:
    images = [image for fatbin in binary.fatbins for image in fatbin.images]
    with opened(binary.path, binary.name) as file:
        for image in sorted(images, key=lambda image: image.kind != "ptx"):
            if image.kind == "ptx":
                text = content_of(image, file).read().decode(errors="replace")
                if (slots := ptx_slots(text, symbol)) is not None:
                    return slots
            elif image.kind == "cubin":
                for section in Elf(content_of(image, file)).named(f".nv.info.{symbol}"):
                    return tuple(sorted(_cubin_slots(section), key=lambda slot: slot.offset))
    return ()


def ptx_slots(ptx: str, symbol: str) -> tuple[Slot, ...] | None:
    pattern = rf"\.entry\s+{re.escape(symbol)}\s*\(([^)]*)\)"
    if not (entry := re.search(pattern, _COMMENT.sub(" ", ptx))):
        return None
    slots, end = [], 0
    for declaration in entry[1].split(","):
        if element := _TYPE.search(declaration):
            width = int(element[2]) // 8
            # After the type, .align speaks of what a pointer points to.
            stated = re.search(r"\.align\s+(\d+)", declaration[: element.start()])
            count = re.search(r"\[(\d+)\]", declaration)
            offset = end + -end % (int(stated[1]) if stated else width)
            dtype = None if count else _FLOATS.get(element[1] + element[2])
            slots.append(Slot(offset, width * (int(count[1]) if count else 1), dtype))
            end = offset + slots[-1].size
    return tuple(slots)


def _cubin_slots(section: Region) -> Iterator[Slot]:
    at = 0
    while at < section.size:
        form, attribute, length = section.unpack("<BBH", at)
        if form == _SIZED and attribute in (_PARAMETER, _LARGE_PARAMETER):
            offset, flags = section.unpack("<6xHI", at + 4)
            yield Slot(offset, flags >> 18 if attribute == _PARAMETER else flags & 0xFFFF)
        at += 4 + (length if form == _SIZED else 0)
