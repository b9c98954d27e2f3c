"""Plans for ptx, cubin, fatbin and mex artifacts."""

import pytest

from cubuild.plan.artifact_checks import drop_unbuildable
from cubuild.plan.render import lowest_gencode
from cubuild.project.load import load_project
from cubuild.targets.resolve import resolve_target
from cubuild.util.errors import InputError
from cubuild.util.reporter import Reporter
from cubuild.util.settings import Settings
from tests.helpers import write
from tests.rigs.planning import plan_for_host


def planned(folder, artifacts, **environ):
    files = dict.fromkeys(("a.cu", "b.cu", "c.cpp"), "")
    write(folder, {**files, "cubuild.yaml": f"name: p\nartifacts: {artifacts}"})
    project = load_project(folder)
    return project, plan_for_host(project, Settings(environ={"PATH": "", **environ}))


@pytest.mark.parametrize(
    ("artifact", "message"),
    [
        ("k: {kind: ptx, sources: '*.cu'}", "takes one source, not 2"),
        ("k: {kind: fatbin, sources: [a.cu, c.cpp]}", "c.cpp is no CUDA source"),
        ("k: {kind: cubin, sources: a.cu, flags: {link: -lm}}", "host linker never sees"),
        ("my-f: {kind: mex, sources: a.cu}", "'my-f' is no function name"),
        ("k: {kind: shared, sources: a.cu, mex_for: octave}", "only for `kind: mex`"),
        ("k: {kind: mex, sources: a.cu}, m: {kind: mex, sources: b.cu, uses: k}", "not a library"),
    ],
)
def test_unsupported_settings_of_a_kind_are_rejected_with_their_line(tmp_path, artifact, message):
    with pytest.raises(InputError, match=f"cubuild.yaml:2: .*{message}"):
        planned(tmp_path, f"{{{artifact}}}")


@pytest.mark.parametrize(
    ("sms", "lowest"),
    [(["120", "87"], "87"), (["90a"], "90a"), (["90a", "100f"], "90"), (["100f", "120"], "100")],
)
def test_ptx_is_for_an_architecture_that_every_sm_runs(sms, lowest):
    assert lowest_gencode(sms) == (f"-gencode=arch=compute_{lowest},code=sm_{lowest}",)


def test_mex_is_for_matlab_unless_only_octave_is_here(tmp_path, monkeypatch):
    monkeypatch.setattr("cubuild.toolchain.mex_hosts._MATLAB_FOLDER", tmp_path / "none installed")

    def output(**environ):
        _, plan = planned(tmp_path, "{m: {kind: mex, sources: a.cu}}", **environ)
        return plan.products[0].output.path

    assert output() == output(MKOCTFILE="m", MATLAB_ROOT="r") == "lib/m.mexa64"
    assert output(MKOCTFILE="m") == "lib/m.mex"


def test_a_board_gets_all_but_the_mex_files_that_cannot_be_built_for_it(tmp_path):
    project, plan = planned(
        tmp_path,
        """{k: {kind: static, sources: a.cu},
            m: {kind: mex, sources: b.cu, uses: k},
            o: {kind: mex, sources: b.cu, uses: k, mex_for: octave}}""",
    )
    orin = resolve_target("orin-jp6.2", project, Reporter())
    for cross, kept in ((True, {"k"}), (False, {"k", "o"})):
        fitted = drop_unbuildable(project, plan, orin, Reporter(), cross=cross)
        assert {each.artifact for each in (*fitted.steps, *fitted.products)} == kept
    project, plan = planned(tmp_path, "{m: {kind: mex, sources: a.cu}}")
    with pytest.raises(InputError, match="MATLAB, which does not run on Jetson Orin"):
        drop_unbuildable(project, plan, orin, Reporter(), cross=False)
