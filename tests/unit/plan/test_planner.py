import pytest

from cubuild.plan.model import File
from cubuild.project.load import load_project
from cubuild.util.errors import InputError
from cubuild.util.settings import Settings
from tests.helpers import write
from tests.rigs.planning import plan_for_host


@pytest.fixture
def plan_of(tmp_path):
    def plan_of(artifacts, *files, debug=False):
        names = ("a.cu", "b.cu", "main.cu", *files)
        write(tmp_path, {"cubuild.yaml": f"name: p\nartifacts: {artifacts}"})
        write(tmp_path, dict.fromkeys(names, ""))
        return plan_for_host(load_project(tmp_path), Settings(debug=debug))

    return plan_of


def steps(plan, action):
    return [step for step in plan.steps if step.action == action]


def test_rdc_and_includes_pass_to_users_and_the_device_link_happens_once(plan_of):
    plan = plan_of(
        """{app: {kind: executable, sources: main.cu, uses: b},
            b: {kind: static, sources: b.cu, uses: a},
            a: {kind: static, sources: a.cu, include: inc, rdc: true}}""",
        "inc/a.h",
    )
    for step in steps(plan, "compile"):
        assert "-rdc=true" in step.argv
        assert File("project", "inc", "-I") in step.argv
    assert [step.artifact for step in steps(plan, "device-link")] == ["app"]
    (link,) = steps(plan, "link")
    assert [file.path for file in link.inputs[-2:]] == ["lib/libb.a", "lib/liba.a"]


def test_users_of_a_device_linked_library_get_an_archive_without_that_link(plan_of):
    plan = plan_of(
        """{a: {kind: static, sources: a.cu, rdc: true, device_link: true},
            app: {kind: executable, sources: main.cu, uses: a}}"""
    )
    delivered, private = steps(plan, "archive")
    assert len(delivered.inputs) == len(private.inputs) + 1
    assert private.output in steps(plan, "link")[0].inputs


def test_release_is_optimised_and_keeps_assertions(plan_of):
    (step,) = steps(plan_of("{app: {kind: executable, sources: main.cu}}"), "compile")
    assert "-O3" in step.argv
    assert not {"-DNDEBUG", "--use_fast_math", "-G"} & set(step.argv)


def test_the_users_own_optimisation_level_replaces_the_default(plan_of):
    plan = plan_of("{app: {kind: executable, sources: main.cu, flags: {cuda: [-O1]}}}")
    assert [a for a in plan.steps[0].argv if str(a).startswith("-O")] == ["-O1"]


def test_sources_of_one_name_get_objects_of_their_own(plan_of):
    names = ("x/a.cu", "_up/a.cu", "a.cpp")
    plan = plan_of("{app: {kind: executable, sources: ['**/a.*']}}", *names)
    assert len({step.output for step in steps(plan, "compile")}) == 4


@pytest.mark.parametrize(
    ("artifacts", "files", "message"),
    [
        ("{a: {kind: static, sources: a.cu, uses: cublsa}}", (), "did you mean 'cublas'"),
        (
            "{a: {kind: static, sources: a.cu, uses: b},b: {kind: static, sources: b.cu, uses: a}}",
            (),
            "circle",
        ),
        (
            "{a: {kind: static, sources: a.cu, uses: b}, b: {kind: executable, sources: b.cu}}",
            (),
            "not a library",
        ),
        ("{a: {kind: static, sources: '*.cu'}}", ("x$(id).cu",), r"x\$\(id\)\.cu"),
        ("{a: {kind: static, sources: '*.cu'}}", ("x,y.cu",), "x,y.cu"),
        ("{a: {kind: static, sources: a.cu, flags: {cuda: ['-Xptxas=-v;id']}}}", (), "shell"),
        ("{a: {kind: static, sources: a.cu, flags: {cuda: ['-DN=1,M']}}}", (), "list of macros"),
        ("{app: {kind: executable, sources: a.cu, data: 'app/*'}}", ("app/w.bin",), "bin/app"),
    ],
)
def test_errors_name_the_cause(plan_of, artifacts, files, message):
    with pytest.raises(InputError, match=message):
        plan_of(artifacts, *files)
