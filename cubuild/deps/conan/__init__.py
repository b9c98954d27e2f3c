"""Third-party packages, which Conan builds with the target's own toolchain."""
