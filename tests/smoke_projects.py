"""A program for tests that need no GPU, and a way to add it to any project."""

import json

import yaml

from tests.helpers import cubuild, write

# Writes a 2 x 3 ramp, row by row, then does what its arguments say.
RAMP = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "", *variable = getenv("GREETING");
    const float values[] = {0.1f, 0.2f, 0.3f, 0.4f, 0.5f, 0.6f};
    if (!strcmp(mode, "hang")) {
        fork();
        puts("waiting");
        fflush(stdout);
        sleep(600);
    }
    if (!strcmp(mode, "crash")) abort();
    if (strcmp(mode, "idle")) {
        FILE *file = fopen("ramp.bin", "wb");
        fwrite(values, sizeof values, 1, file);
        fclose(file);
    }
    for (int i = 1; i < argc; ++i) printf("[%s]", argv[i]);
    printf("\nwrote 6 values%s\n", variable ? variable : "");
    fputs("done\n", stderr);
    return !strcmp(mode, "three") ? 3 : 0;
}
"""
ODD = "a 'b' \"c\" $(touch ran) `d`; e,f *"
PASSING = {
    "values": {
        "run": ["ramp"],
        "expect": {"files": {"ramp.bin": {"reference": "ramp.csv", "dtype": "float"}}},
    },
    "words": {
        "run": ["ramp", "three", ODD],
        "env": {"GREETING": ODD},
        "expect": {"status": 3, "stdout": f"[{ODD}]\nwrote 6 values{ODD}", "stderr": "done"},
    },
}


def add_ramp(root, tests=PASSING, **sections):
    path = root / "cubuild.yaml"
    project = yaml.safe_load(path.read_text()) if path.exists() else {"name": "ramp"}
    project.setdefault("artifacts", {})["ramp"] = {"kind": "executable", "sources": "ramp.c"}
    project["tests"] = {**project.get("tests", {}), **tests}
    write(root, {"ramp.c": RAMP, "ramp.csv": "x;y;z\n0,1;0,2;0,3\n0,4;0,5;0,6\n"})
    path.write_text(json.dumps({**project, **sections}, indent=1))
    return root


def results(*arguments, **options):
    """Each target's results from `cubuild test`, by the name of the test or the loaded file."""
    report = json.loads(cubuild("test", "--json", *arguments, **options).stdout)
    assert not report["errors"], report["errors"]
    return [
        {each["name"]: each for each in (*target["tests"], *target["load_checks"])}
        for target in report["targets"]
    ]


def verdicts(found):
    return {name: each["result"] for name, each in found.items()}


def assert_unbound_symbol_is_found(root, *arguments, **options):
    library = {"kind": "shared", "sources": "a.c", "flags": {"link": ["-Wl,-z,undefs"]}}
    project = json.dumps({"name": "p", "artifacts": {"a": library}})
    write(root, {"cubuild.yaml": project, "a.c": "int absent(void); int a() { return absent(); }"})
    (found,) = results("--load-only", *arguments, cwd=root, status=1, **options)
    assert "absent" in found["lib/liba.so"]["problems"][0]["message"]
