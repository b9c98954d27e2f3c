"""Made-up components in the shapes that GPU Coder writes. Each is {path: text or bytes}."""

import io
import struct
import zipfile

DIALECTS = ("linux", "windows", "jetson")
TYPES = {"lib": "static-library", "dll": "dynamic-library", "exe": "executable"}

_KERNEL = """\
#include "NAME.h"
#include "rt_nonfinite.h"

static __global__ void NAME_kernel1(real32_T *value)
{
  *value = *value * 2.0F + 1.0F;
}

real32_T NAME(real32_T input)
{
  real32_T *gpu;
  real32_T output = input;
  cudaMalloc(&gpu, sizeof input);
  cudaMemcpy(gpu, &input, sizeof input, cudaMemcpyHostToDevice);
  NAME_kernel1<<<1, 1>>>(gpu);
  cudaMemcpy(&output, gpu, sizeof input, cudaMemcpyDeviceToHost);
  cudaFree(gpu);
  return rtIsInf(output) ? 0.0F : output;
}
"""
_HEADER = """\
#ifndef NAME_H
#define NAME_H
#include "rtwtypes.h"
#ifdef BUILDING_UPPER
#define NAME_EXPORT __attribute__((visibility("default")))
#else
#define NAME_EXPORT
#endif
NAME_EXPORT real32_T NAME(real32_T input);
NAME_EXPORT void NAME_initialize();
#endif
"""
_MAIN = """\
#include "NAME.h"
#include <cstdio>
int main(int, char **)
{
  NAME_initialize();
  std::printf("result %g\\n", NAME(20.0F));
  return 0;
}
"""
_RULES = """
all : $(PRODUCT)
$(PRODUCT) : $(OBJS)
\tHARM = `touch ran`
\t$(AR) $(PRODUCT) $(OBJS)
"""
# As in older releases, the variable is looked at only if the macro is defined.
_LOADER = """\
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
float read_weight(const char *path)
{
  float value = -1;
  if (FILE *file = std::fopen(path, "rb")) {
    if (std::fread(&value, sizeof value, 1, file) != 1) value = -2;
    std::fclose(file);
  }
  return value;
}
float stream_weight(const char *path)
{
  float value = -1;
#ifdef MW_DL_DATA_PATH
  const char *folder = getenv("USER_DL_DATA_PATH");
  std::string name(path);
  std::ifstream file((folder ? folder : ".") + name.substr(name.rfind('/')), std::ios::binary);
  file.read(reinterpret_cast<char *>(&value), sizeof value);
#endif
  return value;
}
"""
_NETWORK = """\
#include "NAME.h"
#include <cstdio>
float read_weight(const char *path);
float stream_weight(const char *path);
// "./codegen/lib/NAME/cnn_in_a_comment.bin"
void NAME_initialize()
{
  float w = read_weight("./codegen/lib/NAME/cnn_NAME_"
                        "conv_w.bin");
  std::printf("weights %g %g\\n", w, stream_weight("./codegen/lib/NAME/cnn_NAME_conv_b.bin"));
}
"""


def banner(date="01-Feb-2024 10:00:00"):
    return f"//\n// GPU Coder version : 23.2\n// CUDA/C/C++ source code generated on : {date}\n//\n"


def component(
    name="scale",
    dialect="linux",
    kind="lib",
    *,
    extra=None,
    listed=(),
    flags="",
    weights=False,
    date="01-Feb-2024 10:00:00",
):
    """`extra` adds files, and lists its sources; `listed` adds only entries to SRCS."""
    code = {
        "NAME.cu": _KERNEL,
        "NAME.h": _HEADER,
        "NAME_initialize.cu": _NETWORK if weights else "void NAME_initialize() {}\n",
        "rtwtypes.h": '#include "tmwtypes.h"\n',
        "rt_nonfinite.h": '#include "rtwtypes.h"\nboolean_T rtIsInf(real_T value);\n',
        "rt_nonfinite.cu": '#include "rt_nonfinite.h"\n'
        "boolean_T rtIsInf(real_T value) { return value > DBL_MAX; }\n",
        "examples/main.cu": _MAIN,
        "interface/_coder_NAME_api.cpp": '#include "emlrt.h"\n',
    }
    files = {
        path.replace("NAME", name): banner(date)
        + text.replace("UPPER", name.upper()).replace("NAME", name)
        for path, text in code.items()
    }
    if weights:
        files["MWLayer.cpp"] = _LOADER
        files[f"cnn_{name}_conv_w.bin"] = struct.pack("f", 1.5)
        files[f"cnn_{name}_conv_b.bin"] = struct.pack("f", 2.5)
        files[f"cnn_{name}_labels.txt"] = "cat\n"
    files |= extra or {}
    sources = [path for path in files if "/" not in path and path.endswith((".cu", ".cpp"))]
    sources += ["examples/main.cu"] * (kind == "exe" and not listed)
    if dialect:
        files[f"{name}_rtw.mk"] = makefile(name, dialect, kind, sources, listed, flags)
    if dialect == "windows":
        texts = {path: text for path, text in files.items() if isinstance(text, str)}
        files |= {path: text.replace("\n", "\r\n").encode() for path, text in texts.items()}
    return {
        path: text if isinstance(text, bytes) else text.encode() for path, text in files.items()
    }


def makefile(name, dialect, kind, sources, listed=(), flags=""):
    inside = f"codegen/{kind}/{name}"
    building = f"BUILDING_{name.upper()}" if kind == "dll" else "UNUSED"
    common = f'PRODUCT_NAME = {name}\nPRODUCT_TYPE = "{TYPES[kind]}"\n'
    paths = " ".join([*(f"$(START_DIR)/{inside}/{path}" for path in sources), *listed])
    if dialect == "windows":
        folder = "$(START_DIR)\\" + inside.replace("/", "\\")
        paths = paths.replace("/", "\\").upper().replace(".CU", ".cu")
        return rf"""{common}MATLAB_ROOT = C:\PROGRA~1\MATLAB\R2019b
START_DIR = D:\My Work\demo
CPPFLAGS = -c -Xcompiler "/wd 4819" -Xcompiler "/MD" -rdc=true \
           -O0
LDFLAGS = -L"$(CUDA_PATH)\lib\x64" cufft.lib cudart.lib cusolver.lib
INCLUDES_BUILDINFO = {folder};$(START_DIR);$(MATLAB_ROOT)\extern\include
DEFINES_STANDARD = -D MODEL={name} -D {building} -D WIN32
DEFINES = $(DEFINES_STANDARD)
SRCS = {paths}
CPPFLAGS_CU_OPTS = -arch sm_35 {flags}
CPPFLAGS = $(CPPFLAGS) $(CPPFLAGS_CU_OPTS) $(DEFINES)
!include $(MATLAB_ROOT)\rtw\c\tools\vcdefs.mak
{_RULES}"""
    top, more = "/home/someone", ""
    if dialect == "jetson":
        top = "$(MATLAB_WORKSPACE)/C"
        paths += f" {top}/ProgramData/MATLAB/SupportPackages/R2023a/utils/MW_nvidia_init.c"
        more = """CPPFLAGS_ = `touch ran` $(shell touch ran) -Xcompiler -MMD,-MP -include absent.h
DEFINES_SKIPFORSIL = -D__linux__ -DMW_DL_DATA_PATH="$(START_DIR)" -DMW_CUDA_ARCH=720
-include codertarget_assembly_flags.mk
"""
    hidden = "-Xcompiler -fvisibility=hidden" if kind == "dll" else ""
    return f"""{common}MATLAB_ROOT = {top}/MATLAB/R2023b
START_DIR = {top}/work/demo
CPPFLAGS = -c -rdc=true {hidden} \\
           -O2
INCLUDES_BUILDINFO = -I$(START_DIR)/{inside} -I$(START_DIR) -I$(MATLAB_ROOT)/extern/include
DEFINES_STANDARD = -DMODEL={name} -D{building}
SRCS = {paths}
SYSTEM_LIBS = -lm -lcufft -lcusolver
{more}CPPFLAGS_CU_OPTS = -std=c++11 -arch sm_35 {flags}
CPPFLAGS += $(CPPFLAGS_) $(CPPFLAGS_CU_OPTS) $(DEFINES_STANDARD)
{_RULES}"""


def under(folder, files):
    return {f"{folder}/{path}": content for path, content in files.items()}


def zipped(files):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    return stream.getvalue()
