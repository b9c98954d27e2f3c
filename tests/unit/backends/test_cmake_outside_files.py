import pytest

from cubuild.backends.cmake.outside_files import outside_files
from tests.helpers import write

BESIDE = {
    "common/board.cmake": "include(${CMAKE_CURRENT_LIST_DIR}/more.cmake OPTIONAL)",
    "common/more.cmake": "include(${CMAKE_CURRENT_LIST_DIR}/board.cmake)",
    "common/deep/a.c": "",
    "common/a.h": "",
    "common/deep.conf": "",
}
SCRIPTS = ["common/board.cmake", "common/more.cmake"]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("include(../common/board.cmake OPTIONAL)", SCRIPTS),
        ("set(C ${PROJECT_SOURCE_DIR}/../common)\nif(EXISTS ${C}/a.h)\nendif()", ["common/a.h"]),
        ("file(GLOB_RECURSE all ../common/*.c)", ["common/deep/a.c"]),
        ("file(GLOB all ../common/[ad]*)\nif(EXISTS ../common/deep.conf)", ["common/a.h"]),
        (f"if(EXISTS ../{'a' * 300})", []),
        ("include_directories(../common)", ["common/a.h"]),
        ("add_subdirectory(../common/deep deep)", ["common/deep/a.c"]),
        ("include_directories(..)\ninclude(../absent.cmake OPTIONAL)", []),
        ("install(TARGETS a DESTINATION ../common)", []),
    ],
)
def test_files_beside_the_project_are_found(tmp_path, lines, expected):
    write(tmp_path, {**BESIDE, "p/CMakeLists.txt": lines})
    assert outside_files(tmp_path, "p") == expected
    assert outside_files(tmp_path / "p", ".") == [f"../{path}" for path in expected]
