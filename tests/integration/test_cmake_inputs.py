"""What the commands of a CMake project use without declaring it. Each project has several cases."""

import sys

from cubuild.backends.local.cmake_variables import named_in
from cubuild.util import settings
from tests.helpers import cubuild, run, write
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


def commands_project(root, commands, lines, files):
    """Each command prints a digit, and the program prints them all."""
    rules = (
        f"add_custom_command(OUTPUT {at}.h COMMAND {command} >{at}.h)\n"
        f"target_sources(app PRIVATE {at}.h)\n"
        for at, command in enumerate(commands)
    )
    prints = (f'printf("%d",\n#include "{at}.h"\n);\n' for at in range(len(commands)))
    top = """
        set(S ${PROJECT_SOURCE_DIR})
        add_executable(app main.c other.c)
        target_include_directories(app PRIVATE ${PROJECT_BINARY_DIR})
    """
    main = f"#include <stdio.h>\nint main() {{\n{''.join(prints)}}}"
    files = {"main.c": main, "other.c": "int other;", **files}
    return project(root, f"{top}\n{lines}\n{''.join(rules)}", files)


def test_a_command_runs_again_for_the_variables_that_it_uses(tmp_path):
    scripts = {
        "beside.sh": "echo $COLOR_DEPTH",
        "mixed.sh": "echo $Mixed_case",
        "whole.sh": "env | grep ^WH.LE= | cut -d= -f2",
        "1/n.py": "print(1)",
        "2/n.py": "print(2)",
    }
    write(tmp_path, scripts)
    commands = [f"sh ${{S}}/../{name}.sh" for name in ("beside", "mixed", "whole")]
    commands += ["tool", f"{sys.executable} -S -m n", "echo 0"]
    files = {
        "tool.c": '#include <stdio.h>\n#include <stdlib.h>\nint main() { puts(getenv("ask")); }'
    }
    root = commands_project(tmp_path / "p", commands, "add_executable(tool tool.c)", files)
    for value in "12":
        env = dict.fromkeys(("COLOR_DEPTH", "Mixed_case", "WHOLE", "ask"), value)
        env["PYTHONPATH"] = tmp_path / value
        result = cubuild("run", "app", cwd=root, env=env)
        assert result.stdout == value * 5 + "0"
    assert "5.h" not in result.stderr and "other.c" not in result.stderr
    assert "] " not in cubuild("build", cwd=root, env=env | {"NO_COLOR": "1"}).stderr


def test_cubuilds_own_modules_name_no_variable(tmp_path):
    assert named_in([settings.__file__], (f"{tmp_path}/",)) == {"LD_LIBRARY_PATH"}


def test_a_path_that_was_found_but_not_opened_is_followed(tmp_path):
    lines = """
        get_filename_component(real ${S}/../chosen REALPATH)
        get_filename_component(name ${real} NAME)
        set(default 2)
        if(EXISTS ${S}/../optional)
          set(default 1)
        endif()
        set(OPTION ${default} CACHE STRING "")
        target_include_directories(app SYSTEM PRIVATE ${S}/../include)
    """
    commands = ["echo ${name}", "echo ${OPTION}", "stat -c %s ${S}/../model", "cat ${S}/last"]
    root = commands_project(tmp_path / "p", commands, lines, {"last": "0"})
    write(root, {"other.c": "#include <sdk/n.h>"})
    write(tmp_path, {f"{n}/n.h": f'#pragma message "header {n}"' for n in "12"})

    def build_after(change, expected):
        run("sh", "-ec", change, cwd=tmp_path)
        result = cubuild("run", cwd=root)
        assert result.stdout == expected
        return result.stderr

    first = "mkdir include; ln -s ../1 include/sdk; ln -s 1 chosen; touch optional; echo >model"
    build_after(first, "1110")
    said = build_after("ln -sfn 2 chosen; rm optional; echo >>model", "2220")
    assert "3.h" not in said and "other.c" not in said
    said = build_after("ln -sfn ../2 include/sdk", "2220")
    assert "header 2" in said
