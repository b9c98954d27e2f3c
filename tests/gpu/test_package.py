import pytest

from tests.helpers import copy_example, run
from tests.rigs.packages import packaged, unpacked

pytestmark = pytest.mark.gpu


def test_an_rdc_example_is_reproduced_and_passes_from_its_package(tmp_path):
    first, second = (
        packaged(copy_example("particles", tmp_path / n), env={"CUBUILD_CACHE_DIR": tmp_path / n})
        for n in ("one", "another")
    )
    assert first["checksums"].read_text() == second["checksums"].read_text()
    top = unpacked(tmp_path / "received", second["tar"])
    assert "PASS" in run("./particles", cwd=top / "bin").stdout
