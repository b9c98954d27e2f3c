"""Plans `kind: cmake` artifacts. Their products are known only once CMake has built them."""

from cubuild.plan.dependencies import UsageRequirements
from cubuild.plan.model import CMakeBuild, Copy
from cubuild.project.model import Artifact
from cubuild.util.text import cmake_quote

_DEFAULTS = {
    "CMAKE_BUILD_TYPE": "Release",
    "CMAKE_CUDA_FLAGS_DEBUG": "-g -G",
    "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
    "CMAKE_INSTALL_LIBDIR": "lib",
    "CMAKE_INSTALL_MESSAGE": "NEVER",
    "CMAKE_INSTALL_RPATH_USE_LINK_PATH": "ON",
    "CMAKE_POLICY_VERSION_MINIMUM": "3.5",  # or CMake 4 refuses older projects
}


def plan_cmake(
    name: str, artifact: Artifact, usage: UsageRequirements, data: tuple[Copy, ...], debug: bool
) -> CMakeBuild:
    assert artifact.path is not None
    options = {**_DEFAULTS, **artifact.options, **({"CMAKE_BUILD_TYPE": "Debug"} if debug else {})}
    # This is the type that -D gives, so the project's own declaration decides.
    lines = (
        f'set({key} {cmake_quote(value)} CACHE UNINITIALIZED "" FORCE)\n'
        for key, value in options.items()
    )
    settings, targets = "".join(lines), artifact.cmake_targets
    if any(each.copies for each in usage.prebuilt):
        # An RPATH also serves a vendor's library that loads another, which a RUNPATH does not.
        settings += 'set(ENV{LDFLAGS} "-Wl,--disable-new-dtags $ENV{LDFLAGS}")\n'
    return CMakeBuild(name, artifact.path, settings, targets, usage.libraries, data, usage.prebuilt)
