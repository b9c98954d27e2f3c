"""Sources of packages, the store, and toolchain assembly."""
