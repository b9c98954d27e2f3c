"""The SCons tool: cubuild's toolchains, CUDA sources and audit in SCons's own builders."""

from cubuild.scons.tool import Environment, generate

__all__ = ["Environment", "generate"]
