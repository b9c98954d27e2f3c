"""The one table of what goes wrong, and how to recognise it in a tool's or a program's output."""

import re

from msgspec import Struct

from cubuild.base.errors import Problem


class Cause(Struct, frozen=True):
    name: str
    symptom: str  # what the user sees, in Markdown
    reason: str
    remedy: str
    # Regular expressions for part of one line. Repeats are bounded, so a search takes linear time.
    signs: tuple[str, ...] = ()
    statuses: tuple[int, ...] = ()
    explains: tuple[str, ...] = ()  # vaguer causes, whose signs follow from this one

    def problem(self, evidence: str = "") -> Problem:
        return Problem(f"{self.reason} ({evidence})" if evidence else self.reason, self.remedy)


_TABLE = (
    Cause(
        "newer-system",
        "`GLIBC_2.x not found`, `GLIBCXX_3.4.x not found`",
        "the program was built against a newer system than the one that runs it",
        "build it for that machine with `cubuild cross --target T`, or on it with `--on-board`",
        (r"version [`'](?:GLIBC|GLIBCXX|CXXABI)_[0-9.]{1,12}' not found",),
    ),
    Cause(
        "removed-in-cuda-13",
        '`class "cudaDeviceProp" has no member`',
        "CUDA 13 removed this member of cudaDeviceProp",
        "use cudaDeviceGetAttribute, or build with CUDA 12: `targets: {host: {cuda: 12.6}}`",
        (r"cudaDeviceProp\W{1,3}has no member (?:named )?\W"
         r"(?:memoryClockRate|clockRate|deviceOverlap|computeMode|kernelExecTimeoutEnabled)\b",),
    ),
    Cause(
        "x86-assembly",
        "`invalid output constraint '=a' in asm`",
        "x86 assembly reached an Arm build; clang refuses it even where it is never called",
        "put it under `#ifdef __x86_64__`, or give the target a g++ as its `compiler`",
        (r"invalid (?:out|in)put constraint '[=+]?[abcdSDA]' in asm",),
    ),
    Cause(
        "no-emulation",
        "`exec /bin/sh: exec format error` from a container",
        "the image is for another CPU, and this machine does not emulate that CPU",
        "install qemu-user-static and binfmt-support, or use an image for this machine's CPU",
        (r"exec (?:user process caused:? \"?|/\S{1,200}: )exec format error",
         r"exec container process .{1,200}: Exec format error"),
        explains=("wrong-cpu",),
    ),
    Cause(
        "wrong-cpu",
        "`Exec format error`",
        "the program was built for another kind of CPU",
        "`cubuild inspect FILE` names its CPU; build with the `--target` of the machine to run it",
        (r"[Ee]xec format error", r"cannot execute binary file"),
    ),
    Cause(
        "no-kernel-image",
        "`no kernel image is available`",
        "the program or a library has no code for this GPU's SM",
        "add the GPU's SM to the target's `sm`; on JetPack 4 to 6 use the board's own CUDA"
        " libraries, since those for server Arm (SBSA), such as pip's, have no code for it",
        (r"no kernel image is available", r"cudaErrorNoKernelImageForDevice",
         r"CUDA_ERROR_NO_BINARY_FOR_GPU",
         r"CU(?:DNN|BLAS)_STATUS_(?:NOT_SUPPORTED_)?ARCH_MISMATCH"),
    ),
    Cause(
        "compiler-too-new",
        "`unsupported GNU version`",
        "the host compiler is too new for this CUDA toolkit",
        "set CXX to an older g++, or use a newer toolkit; do not override nvcc's check",
        (r"unsupported (?:GNU|clang) version(?:! gcc .{1,40} not supported)?",),
    ),
    Cause(
        "unsupported-sm",
        "`Unsupported gpu architecture`",
        "this CUDA toolkit cannot build for that SM",
        "choose an SM that `nvcc --list-gpu-code` lists, or a toolkit of the GPU's generation",
        (r"Unsupported gpu architecture(?: '\w{1,20}')?",),
    ),
    Cause(
        "no-device-link",
        "Undefined `__cudaRegisterLinkedBinary_*`",
        "relocatable device code was linked without a device link",
        "set `rdc: true` on the artifact that links it; outside cubuild, link with nvcc",
        (r"undefined (?:reference to|symbol:) [`']?__cudaRegisterLinkedBinary",),
    ),
    Cause(
        "two-device-links",
        "Duplicates of `__cudaRegisterLinkedBinary_*`",
        "the same device code was device-linked twice, in a library and in its user",
        "build the static library without a device link, and leave that to the final program",
        (r"(?:multiple definition of|duplicate symbol:) [`']?__cudaRegisterLinkedBinary",
         r"redefinition of .{0,20}__cudaRegisterLinkedBinary"),
    ),
    Cause(
        "no-dla-compiler",
        "`libnvdla_compiler.so` not found",
        "TensorRT needs a driver library that is missing here",
        "on JetPack 6 run `sudo apt install nvidia-l4t-dla-compiler`; start a container with"
        " `--runtime nvidia`; when cross-linking, add `-Wl,--allow-shlib-undefined`",
        (r"libnvdla_compiler\.so.{0,300}?(?:not found|cannot open shared|file too short)",
         r"undefined reference to [`']nvdla::"),
        explains=("missing-library", "placeholder-driver"),
    ),
    Cause(
        "absolute-links",
        "Libraries in a copied sysroot are not found",
        "the sysroot's symbolic links are absolute, so they lead out of it",
        "make them relative, or copy the sysroot again with `rsync -a --copy-unsafe-links`",
        # A dead libX.so makes the linker fall back on glibc's libX.a.
        (r"cannot find /(?:usr/)?lib\S{0,200} inside ",
         r"undefined reference to [`'](?:_dl_stack_flags|_dl_pagesize|__dlopen|_rtld_global_ro)'"),
    ),
    Cause(
        "neon-in-cuda",
        "A flood of errors in `arm_neon.h`",
        "arm_neon.h reached a .cu file, and nvcc cannot read it",
        "move the NEON code to a .cpp file, or put the #include under `#ifndef __CUDACC__`;"
        " for Eigen, define EIGEN_DONT_VECTORIZE",
        (r"arm_(?:neon|fp16|bf16)\.h\(\d{1,7}\): error",),
    ),
    Cause(
        "out-of-memory",
        "`Error 137`, `Killed`",
        "the system killed the process, most likely for lack of memory",
        "use fewer jobs (`-j 1`), close programs or add swap; a board's GPU shares its memory",
        (r"\] Error 137\b", r"Killed signal terminated program", r"died due to signal 9\b",
         r"internal compiler error: Killed", r"virtual memory exhausted",
         r"cc1(?:plus)?: out of memory"),
        statuses=(137, -9),
    ),
    Cause(
        "wrong-clock",
        "make rebuilds everything, or nothing; `Clock skew detected`",
        "the machine's clock is wrong; a board without a battery starts in 1970",
        "run `sudo timedatectl set-ntp true`, or set it with `sudo date -s`",
        (r"Clock skew detected", r"has modification time [0-9.e+]{1,20} s in the future"),
    ),
    Cause(
        "not-in-video",
        "The GPU works only as root; `NvRmMemInitNvmap failed with Permission denied`",
        "this user may not open the GPU, which takes membership of the group video",
        "run `sudo usermod -aG video $USER`, then log in again",
        (r"NvRmMemInit\w{0,20} failed.{0,40}Permission denied",
         r"/dev/(?:nvmap|nvhost-|nvgpu|nvidia).{0,60}Permission denied"),
        explains=("no-gpu", "old-driver"),
    ),
    Cause(
        "foreign-engine",
        "A TensorRT engine will not load",
        "the TensorRT engine was built for another GPU or another TensorRT version",
        "build the engine again on the machine that runs it; ship the model, not the engine",
        (r"engine plan file is (?:not compatible with this version|generated on an incompatible)",
         r"Version tag does not match", r"Magic tag does not match"),
    ),
    Cause(
        "power-mode",
        "Timings vary",
        "the power mode limits the board's clocks, which also follow the load",
        "compare timings only within one `nvpmodel -q` mode; `sudo jetson_clocks` holds the clocks",
    ),
    Cause(
        "clangd-flags",
        "clangd rejects the compile database",
        "clang was given nvcc's flags, which it does not know",
        "point clangd to the compile_commands.json that `cubuild build` writes, which has clang's",
        (r"[Uu]nknown argument:? '--?(?:gencode|generate-code|ccbin|rdc|Xcompiler|expt-)",),
    ),
    Cause(
        "old-driver",
        "`CUDA driver version is insufficient`, `PTX was compiled with an unsupported toolchain`",
        "the NVIDIA driver is missing, or older than the toolkit that built the program",
        "install or update the driver, or build with an older toolkit (`cuda:` in the target)",
        (r"CUDA driver version is insufficient", r"cudaErrorInsufficientDriver",
         r"PTX was compiled with an unsupported toolchain"),
    ),
    Cause(
        "driver-mismatch",
        "`Driver/library version mismatch`",
        "the driver's libraries and its loaded kernel module are of different versions",
        "restart the machine; if that does not help, install the driver again",
        (r"Driver/library version mismatch", r"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH",
         r"unsupported display driver / cuda driver combination"),
    ),
    Cause(
        "placeholder-driver",
        "`libcuda.so.1: file too short`, `CUDA driver is a stub library`",
        "a placeholder was loaded in place of the driver's library",
        "start the container with `--runtime nvidia` or `--gpus all`, and keep the toolkit's"
        " stubs folder out of LD_LIBRARY_PATH",
        (r"lib(?:cuda|nv\w{1,40})\.so[.0-9]{0,12}: file too short", r"driver is a stub library"),
        explains=("old-driver",),
    ),
    Cause(
        "no-gpu",
        "`no CUDA-capable device is detected`",
        "the driver shows no GPU to this program",
        "check CUDA_VISIBLE_DEVICES; start a container with `--runtime nvidia` or `--gpus all`",
        (r"no CUDA-capable device is detected", r"cudaErrorNoDevice\b", r"CUDA_ERROR_NO_DEVICE"),
    ),
    Cause(
        "missing-library",
        "`cannot open shared object file`",
        "a shared library that the program needs is not where the loader looks",
        "install it, or name its folder in /etc/ld.so.conf.d and run `sudo ldconfig`, or in"
        " LD_LIBRARY_PATH, as `cubuild env` does",
        (r"lib[\w+.-]{1,80}: cannot open shared object file",),
    ),
    Cause(
        "disk-full",
        "`No space left on device`",
        "the disk is full",
        "free some space, in the build's folder and in TMPDIR",
        (r"No space left on device",),
    ),
)  # fmt: skip

CAUSES = {cause.name: cause for cause in _TABLE}


def explain(output: str, status: int = 0) -> tuple[Problem, ...]:
    """The known causes of a failure, each once, with the words that gave it away.

    Leave `status` out for a process that cubuild itself ended, as after a timeout.
    """
    seen = {cause: sign for cause in _TABLE if (sign := _sign(cause, output, status))}
    explained = {name for cause in seen for name in cause.explains}
    return tuple(cause.problem(sign) for cause, sign in seen.items() if cause.name not in explained)


def _sign(cause: Cause, output: str, status: int) -> str | None:
    for pattern in cause.signs:
        if match := re.search(pattern, output):
            return match[0].strip("] ")
    return "killed by signal 9" if status in cause.statuses else None
