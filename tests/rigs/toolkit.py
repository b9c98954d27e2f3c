"""A bundle's Makefile never fetches a toolkit, and this machine may have none installed."""

import shutil

import pytest


@pytest.fixture
def toolkit_for_make(host_toolchain, monkeypatch):
    if not shutil.which("nvcc"):
        monkeypatch.setenv("CUDA_HOME", str(host_toolchain.cuda_root))
