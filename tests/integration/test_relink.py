"""A program is linked again only if its shared library's interface changed."""

import json

import pytest

from tests.helpers import cubuild, run, write

LIBRARY = "int table[2] = {1, 2};\nint answer(void) { return 1; }\n"
FILES = {
    "cubuild.yaml": """
        name: p
        artifacts:
          core: {kind: shared, sources: core.c, soversion: 1}
          app: {kind: executable, sources: app.c, uses: core}
    """,
    "core.c": LIBRARY,
    "app.c": """
        #include <stdio.h>
        extern int table[], answer(void);
        int main(void) { printf("%d %d", answer(), table[1]); }
    """,
}


def build(root):
    return json.loads(cubuild("build", "--json", cwd=root).stdout)["ran"]


@pytest.mark.parametrize(
    ("old", "new", "printed", "is_relinked"),
    [
        ("return 1", "return table[0] * 7", "7 2", False),
        ("{1, 2}", "{1, 5}", "1 5", False),
        ("[2] = {1, 2}", "[64] = {1, 3}", "1 3", True),
        ("int table", "const int table", "1 2", True),
        ("int answer", "int more(void) { return 0; }\nint answer", "1 2", True),
    ],
)
def test_the_program_equals_that_of_a_clean_build(tmp_path, old, new, printed, is_relinked):
    build(write(tmp_path, FILES))
    write(tmp_path, {"core.c": LIBRARY.replace(old, new)})
    assert ("link bin/app" in build(tmp_path)) == is_relinked
    program = tmp_path / "build/host/bin/app"
    assert run(program).stdout == printed
    incremental = program.read_bytes()
    cubuild("clean", cwd=tmp_path)
    build(tmp_path)
    assert program.read_bytes() == incremental


def test_a_function_that_goes_after_an_unlinked_edit_fails_the_link(tmp_path):
    build(write(tmp_path, FILES))
    build(write(tmp_path, {"core.c": LIBRARY.replace("return 1", "return 2")}))
    write(tmp_path, {"core.c": LIBRARY.replace("answer", "renamed")})
    assert "undefined reference to `answer'" in cubuild("build", cwd=tmp_path, status=1).stderr
