import shutil

import pytest

from cubuild.commands.bundle import bundle
from cubuild.commands.init import init as init_project
from cubuild.project.load import load_project
from cubuild.project.sources import collect_files
from cubuild.util.errors import InputError
from tests.helpers import EXAMPLES, write

MAIN = "int main() { return 0; }\n"


@pytest.fixture
def init(tmp_path):
    def initialise(files, name="demo"):
        root = write(tmp_path / name, files)
        init_project(root)
        project = load_project(root)
        sources = {
            name: sorted(source.path for source in each.sources)
            for name, each in collect_files(project).items()
        }
        return project.file.artifacts, sources

    return initialise


def test_one_file_gives_the_shortest_project(tmp_path):
    path = init_project(write(tmp_path / "Größe (1)", {"a.cu": MAIN}))
    assert path.read_text("utf-8") == (
        "name: Größe-1\n\nartifacts:\n  Größe-1:\n    kind: executable\n    sources: [a.cu]\n"
    )


def test_programs_share_a_library(init):
    artifacts, sources = init(
        {
            "src/main.cu": f'#include "lib/a.h"\n{MAIN}',
            "src/a.cu": "#include <lib/a.h>\n// int main() {}\nvoid a() {}",
            "include/lib/a.h": "#include <cublas_v2.h>\n#include <cuda_runtime.h>\nvoid a();",
            "tools/alone.cu": MAIN,
            "tests/cufft.cpp": "#include <cufft.h>\nauto main(int, char**) -> int { a(); }",
        }
    )
    assert sources == {
        "demo-common": ["src/a.cu"],
        "demo": ["src/main.cu"],
        "alone": ["tools/alone.cu"],
        "cufft-app": ["tests/cufft.cpp"],
    }
    assert artifacts["demo-common"].include == ("include",)
    assert artifacts["demo-common"].uses == ("cublas",)
    assert artifacts["alone"].uses == ()
    assert artifacts["cufft-app"].uses == ("demo-common", "cufft")


def test_samples_that_reuse_names_stay_apart(init):
    sample = {"main.cu": "void run();\nint main() { run(); }", "k.cu": "void run() {}"}
    _, sources = init({f"{folder}/{name}": sample[name] for folder in "ab" for name in sample})
    assert sources == {"a": ["a/k.cu", "a/main.cu"], "b": ["b/k.cu", "b/main.cu"]}


SUITE = {
    "app/src/main.cu": f'#include "net/net.h"\n{MAIN}',
    "app/src/net/net.h": "void train();",
    "app/src/net/net.cu": '#include "net.h"\nvoid train() { int size; }',
    "checks/cases/all.cu": f'#include "net/net.h"\n#include "unit/unit.h"\n{MAIN}',
    "checks/lib/unit/unit.h": "",
    "checks/lib/unit/unit.cc": '#include "unit/unit.h"\nint size() {}\nvoid report() {}',
}


def test_the_library_holds_what_is_shared_and_offers_its_headers(init):
    artifacts, sources = init(SUITE)
    assert sources == {
        "demo": ["app/src/net/net.cu"],
        "app": ["app/src/main.cu"],
        "all": ["checks/cases/all.cu", "checks/lib/unit/unit.cc"],
    }
    assert (artifacts["demo"].include, artifacts["all"].include) == (("app/src",), ("checks/lib",))


def test_a_source_that_another_program_calls_is_shared(init):
    _, sources = init({**SUITE, "tool.cu": "void report();\nint main() { report(); }"})
    assert "checks/lib/unit/unit.cc" in sources["demo"]


def test_files_that_init_skips(init):
    _, sources = init(
        {
            "main.cu": f'#include "part.cu"\n{MAIN}',
            "part.cu": "",
            "a b, c.cu": f"#ifdef SELF_TEST\n{MAIN}#endif\n",
            "[x].cu": f"#if 0\n{MAIN}#endif\n",
            "z.cu": "",
            "glue.cpp": '#include "mex.h"\nvoid mexFunction() {}',
            "build/a.cu": MAIN,
            "out/CMakeCache.txt": "",
            "out/id.cu": MAIN,
            "third_party/x/test.cpp": MAIN,
        }
    )
    assert sources == {"demo": ["[x].cu", "a b, c.cu", "main.cu", "z.cu"]}


@pytest.mark.parametrize(
    ("header", "source", "rdc"),
    [
        ("__device__ int f(int);", "__device__ int f(int x) { return x; }", True),
        ("#define HD __host__ __device__\nstruct S { HD int f(); };", "HD int S::f() {}", True),
        ("namespace n { extern __constant__ float w[4]; }", "", True),
        ("", "__global__ void k() { other<<<1, 1>>>(); }", True),
        ("__device__ inline int f(int x) { return x; }", "", False),
        ("__global__ void k();", "__global__ void k() { extern __shared__ int s[]; }", False),
        ("", "static __device__ int f();\nstatic __device__ int f() { return 1; }", False),
    ],
)
def test_rdc(init, header, source, rdc):
    include = '#include "f.cuh"\n'
    artifacts, _ = init({"f.cuh": header, "f.cu": include + source, "main.cu": include + MAIN})
    assert artifacts["demo"].rdc is rdc


def test_kernels_in_cxx_files(init):
    artifacts, _ = init(
        {
            "k.cc": "__global__ void k() {}",
            "d.cpp": "__host__ __device__ void S::f() {}",
            "host.cc": '#include "k.h"\nvoid f() { out << "<<<" << a<b<c<int>>>(); }',
            "k.h": "#ifdef __CUDACC__\n__global__ void g() {}\n#endif",
        }
    )
    assert (artifacts["demo"].kind, artifacts["demo"].as_cuda) == ("static", ("d.cpp", "k.cc"))


def test_a_system_header_is_not_shadowed(init):
    artifacts, _ = init({"main.cu": f"#include <math.h>\n{MAIN}", "util/math.h": ""})
    assert artifacts["demo"].include == ()


def test_it_agrees_with_a_hand_written_project(tmp_path, init):
    shutil.copytree(EXAMPLES / "particles", tmp_path / "demo", ignore=lambda *_: ["cubuild.yaml"])
    artifact = init({})[0]["demo"]
    assert (artifact.rdc, artifact.include) == (True, ("forces", "scene"))


def test_errors_change_no_files(tmp_path):
    with pytest.raises(InputError, match="no CUDA, C"):
        init_project(tmp_path)
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="already exists"):
        init_project(write(tmp_path, {"a.cu": MAIN, "cubuild.yaml": "mine"}))
    assert (tmp_path / "cubuild.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "uses"),
    [
        ("#include <opencv2/core/cuda.hpp>", ("opencv",)),
        ('#include "view.h"\n#include <nppi_geometry_transforms.h>', ("npp", "opencv")),
        ("#ifdef OPENCV\n#include <opencv2/core.hpp>\n#endif", ()),
        ('#if WITH_VIEW\n#include "view.h"\n#endif', ()),
        ('#include "cublas_utils.h"', ()),
    ],
)
def test_a_library_is_used_only_if_always_included(init, text, uses):
    view = '#ifndef VIEW_H\n#define VIEW_H\n#include "opencv2/highgui.hpp"\n#endif'
    files = {"opencv.cu": f"{text}\n{MAIN}", "inc/view.h": view, "inc/cublas_utils.h": ""}
    artifacts, _ = init(files, "opencv")
    assert artifacts["opencv-app"].uses == uses


RUNTIME = "#include <cuda_runtime.h>\n"
EITHER = "#ifdef __CUDACC__\n#define HD __host__ __device__\n#else\n#define HD\n#endif\n"


@pytest.mark.parametrize(
    ("header", "source", "is_cuda"),
    [
        (RUNTIME + "__device__ inline int clip(int a) { return min(a, 3); }", "", True),
        ("#define A __device__\n#define B A inline\n" + RUNTIME + "B int f() { }", "", True),
        ("#define RUN(k) k<<<1, 1>>>()\n", "void f() { RUN(g); }", True),
        ("#define RUN(k) k<<<1, 1>>>()\n", "void f() {}", False),
        (RUNTIME + "#define KERNEL __global__ void\n", "KERNEL k() {}", True),
        ("__global__ void k();", "", True),
        (RUNTIME + "__global__ void k();", "", False),
        (EITHER + "HD inline int f() { return 1; }", "", False),
        (
            "#ifndef __CUDACC__\n#define __device__\n#endif\n__device__ inline void f() {}",
            "",
            False,
        ),
        ("#ifdef HAS_GPU\n__device__ inline void f() {}\n#endif", "", False),
    ],
)
def test_device_code_through_headers_and_macros(init, header, source, is_cuda):
    files = {"a.h": '#include "b.h"', "b.h": header, "a.cc": f'#include "a.h"\n{source}'}
    assert init(files)[0]["demo"].as_cuda == ("a.cc",) * is_cuda


@pytest.mark.parametrize("extension", ["cu", "cpp"])
def test_a_cxx_file_is_cuda_if_a_kernel_calls_its_function(init, extension):
    files = {
        "f.h": EITHER + "HD int f();",
        "f.cpp": '#include "f.h"\nHD int f() { return 1; }',
        f"main.{extension}": f'#include "f.h"\n{MAIN}',
    }
    artifact, has_kernels = init(files)[0]["demo"], extension == "cu"
    assert (artifact.as_cuda, artifact.rdc) == (("f.cpp",) * has_kernels, has_kernels)


@pytest.mark.parametrize(
    "header",
    [
        '#define EXPORT extern\nextern "C" {\nEXPORT __device__ int seed;\n}',
        "#define TABLE(name) extern __constant__ float name[4]\nTABLE(weights);",
        "#define RUN(k) k<<<1, 1>>>()\n__global__ void outer() { RUN(inner); }",
    ],
)
def test_rdc_through_macros(init, header):
    assert init({"f.h": header, "main.cu": f'#include "f.h"\n{MAIN}'})[0]["demo"].rdc


def test_openmp_is_on_for_the_languages_that_use_it(init):
    files = {"main.cu": f"#  pragma  omp parallel\r\n{MAIN}", "a.c": "#include <omp.h>"}
    flags = init({**files, "b.cpp": "// #pragma omp parallel"})[0]["demo"].flags
    assert (flags.cuda, flags.cxx) == (("-Xcompiler=-fopenmp",), ())
    assert flags.c == flags.link == ("-fopenmp",)


def test_headers_in_a_parent_folder(tmp_path, init):
    around = {
        "repo/Common/helper.h": "#include <cufft.h>",
        "repo/Common/helper.cpp": "",
        "repo/samples/near.h": "#include <curand.h>",
        "repo/engine/include/engine.h": "",
        "repo/one/twice.h": "",
        "repo/two/twice.h": "",
        "repo/.git/HEAD": "",
        "include/beyond.h": "",
    }
    write(tmp_path, around)
    names = ("helper.h", "../near.h", "engine.h", "twice.h", "beyond.h")
    main = "".join(f'#include "{name}"\n' for name in names) + MAIN
    artifacts, sources = init({"main.cu": main}, "repo/samples/demo")
    assert artifacts["demo"].include == ("../../Common", "../../engine/include")
    assert artifacts["demo"].uses == ("cufft", "curand")
    assert sources == {"demo": ["../../Common/helper.cpp", "main.cu"]}


def test_files_that_are_opened_by_a_literal_path_are_data(init):
    code = r"""
        #define MODEL "./models/a b.onnx"
        void f() {
            std::ifstream in("table"); puts("notes"); puts("main.cu"); puts("/etc/passwd");
            load(std::string("demo/") + name); sprintf(name, "frames/%03d.png", 1);
            fopen("old.txt", "w"); std::ofstream log; log.open("old.log"); // "unused.txt"
            fopen("missing.txt", "r"); scan("src/"); fopen(".env", "r");
        }"""
    names = ["models/a b.onnx", "table", "notes", "demo/a", "frames/001.png", "src/a.cu", ".env"]
    files = dict.fromkeys([*names, "old.txt", "old.log", "unused.txt"], "")
    artifacts, _ = init({**files, "main.cu": code + MAIN})
    assert artifacts["demo-app"].data == ("demo", "frames/[0-9]*.png", "models/a b.onnx", "table")


def test_a_secret_is_not_named_as_data(tmp_path, init):
    artifacts, _ = init({"main.cu": f'auto key_file = "id_rsa";\n{MAIN}', "id_rsa": ""})
    assert artifacts["demo"].data == ()
    assert "secrets:\n#   id_rsa\n" in (tmp_path / "demo/cubuild.yaml").read_text()


def test_code_with_a_secret_is_built_but_not_named(tmp_path, init):
    secret = f'auto token = "hf_{"aB" * 17}";'
    files = {"main.cpp": f'#include <nvrtc.h>\nauto a = "k.cu";\n{MAIN}', "a[1]/login.c": secret}
    files |= {"k.cu": '#include "k.cuh"\n__global__ void k() {}', "k.cuh": secret}
    artifacts, sources = init(files)
    assert (sources["demo"], artifacts["demo"].data) == (["a[1]/login.c", "main.cpp"], ("k.cu",))
    with pytest.raises(InputError, match=r"login\.c, which holds a password"):
        bundle(tmp_path / "demo")


def test_a_kernel_that_is_compiled_at_run_time_is_data(init):
    artifacts, sources = init(
        {
            "main.cpp": f'#include <nvrtc.h>\nauto a = "jit/k.cu", b = "main.cpp";\n{MAIN}',
            "jit/k.cu": '#include "k.cuh"\n__global__ void k(TYPE *p) {}',
            "jit/k.cuh": "",
        }
    )
    assert (sources["demo"], artifacts["demo"].data) == (["main.cpp"], ("jit/k.cu", "jit/k.cuh"))


@pytest.mark.parametrize(
    ("code", "is_whole"),
    [
        ("struct R { R() { n++; } };\nstatic R r;", True),
        ("static struct R { R() { n++; } } r;", True),
        ('namespace { nv::PluginRegistrar<Layer> r("layer"); }', True),
        ("REGISTER_TENSORRT_PLUGIN(Creator);", True),
        ('static bool done = Factory::get().add("a", make);', True),
        ("static int done = [] { return add(); }();", True),
        ("__attribute__((constructor)) static void add() {}", True),
        ("struct R { R() {} int n; };\nR make() { return R(); }\nint size = 3, t[] = {1};", False),
    ],
)
def test_code_that_registers_itself_is_linked_whole(init, code, is_whole):
    artifacts, _ = init({"a.cpp": MAIN, "b.cpp": MAIN, "plugin.cu": code})
    assert artifacts["demo"].whole_archive is is_whole
    assert artifacts["a"].uses == ("demo",) * is_whole


def test_no_fragment_is_taken_for_a_source(init):
    _, sources = init(
        {
            "main.cu": f'#define Q(x) #x\n#include Q(by_macro.cu)\n#include "s\\win.cu"\n{MAIN}',
            "by_macro.cu": "",
            "s/win.cu": "",
            "unused.h": '#include "templates.cpp"',
            "templates.cpp": "",
            "loop.cu": "for (int i = 0; i < n; i++) { sum += i; }",
            "either.h": '#ifdef HEADER_ONLY\n#include "either.cpp"\n#endif',
            "either.cpp": '#include "either.h"',
        }
    )
    assert sources == {"demo": ["either.cpp", "main.cu"]}


def test_well_known_headers_get_their_requires_lines(tmp_path, init):
    main = f"#include <Eigen/Dense>\n#include <png.h>\n#include <fmt/core.h>\n{MAIN}"
    init({"main.cu": main, "vendor/fmt/core.h": ""})
    assert (
        "# requires:\n#   eigen: {apt: libeigen3-dev}\n"
        "#   png: {apt: libpng-dev, pkg_config: libpng}\nartifacts:"
    ) in (tmp_path / "demo/cubuild.yaml").read_text()
