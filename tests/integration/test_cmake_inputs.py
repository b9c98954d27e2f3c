"""What the commands of a CMake project use without declaring it. Each project has several cases."""

from tests.helpers import cubuild
from tests.rigs.cmake import project


def test_the_commands_around_a_link_run_again(tmp_path):
    lines = """
        set(S ${PROJECT_SOURCE_DIR})
        add_library(n SHARED n.c)
        set_target_properties(n PROPERTIES VERSION 1.2)
        add_custom_command(TARGET n POST_BUILD COMMAND sh ${S}/stamp.sh $<TARGET_FILE:n>)
        add_library(other other.c)
        add_custom_command(TARGET other PRE_LINK COMMAND sh ${S}/show.sh)
        add_executable(app main.c)
        target_link_libraries(app n)
    """
    files = {
        "n.c": 'char n[] = "stamp=0";',
        "main.c": "extern char n[];\nint main() { return n[6] - 48; }",
        "other.c": "int other;",
        "stamp.sh": "sed -i s/stamp=0/stamp=$STAMP/ $1",
        "show.sh": "echo before $STAMP",
    }
    root = project(tmp_path, lines, files)
    cubuild("run", cwd=root, env={"STAMP": "1"}, status=1)
    said = cubuild("run", cwd=root, env={"STAMP": "2"}, status=2).stderr
    assert "before 2" in said and "Building" not in said
    assert "] " not in cubuild("build", cwd=root, env={"STAMP": "2"}).stderr
