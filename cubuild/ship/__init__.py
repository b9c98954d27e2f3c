"""What leaves this machine: makefiles and bundles."""
