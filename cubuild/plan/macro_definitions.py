"""Lists the macros that compile steps get from outside their sources, for `#include MACRO`."""

import re
from collections.abc import Iterable

from cubuild.cpp.includes import scan_includes
from cubuild.plan.model import File, Plan, Step

_DEFINE_OPTION = re.compile(r"(?:^|[=, ])-D(\w+)=([^, ]*)")


def macro_definitions(plan: Plan, steps: Iterable[Step]) -> list[str]:
    """Return each as it would follow #define: from options, and from the plan's own headers."""
    texts = {text.output: text.content for text in plan.generated}
    found: list[str] = []
    for arg in dict.fromkeys(arg for step in steps if step.source for arg in step.options):
        if isinstance(arg, str):
            found += map(" ".join, _DEFINE_OPTION.findall(arg))
        elif isinstance(arg, File) and arg in texts:
            found += scan_includes(texts[arg].encode()).defines
    return found
