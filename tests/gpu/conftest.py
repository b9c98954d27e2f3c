import os
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def needs_gpu():
    if not any(Path(node).exists() for node in ("/dev/nvidiactl", "/dev/nvmap", "/dev/dxg")):
        (pytest.fail if os.environ.get("CUBUILD_TEST_NEEDS_GPU") else pytest.skip)("no GPU here")
