import pytest

from tests.helpers import cubuild, run, write
from tests.rigs.gpu_coder import component, under

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(("dialect", "kind"), [("windows", "lib"), ("linux", "dll")])
def test_imported_code_runs(tmp_path, dialect, kind):
    write(tmp_path, under("code", component("scale", dialect, kind, weights=True)))
    cubuild("import", "code", cwd=tmp_path)
    cubuild("test", cwd=tmp_path)
    done = run(tmp_path / "build/host/bin/scale-example", cwd="/")
    assert done.stdout == "weights 1.5 2.5\nresult 41\n"
