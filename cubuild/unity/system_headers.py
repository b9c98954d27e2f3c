"""What is known about headers from outside the project. Any other header may do anything."""

import re
from pathlib import Path

# nvcc reads these before the host code of every CUDA source.
PRELUDE = (
    *("cuda_runtime.h", "ctype.h", "limits.h", "math.h", "stddef.h", "stdlib.h", "string.h"),
    *("time.h", "cmath", "cstdlib", "limits", "utility"),
)

_C = (
    "assert ctype errno fenv float inttypes limits locale math signal stdarg stddef stdint stdio"
    " stdlib string time wchar"
)
CXX_LIBRARY = frozenset(
    "algorithm array chrono deque exception fstream functional initializer_list iomanip ios iosfwd"
    " iostream istream iterator limits list map memory new numeric ostream queue set sstream stack"
    " stdexcept string tuple type_traits typeinfo unordered_map unordered_set utility"
    " vector atomic bitset complex forward_list mutex random ratio thread".split()
)
C_LIBRARY = frozenset(f"{name}.h" for name in (*_C.split(), "unistd", "sys/time", "sys/types"))
STANDARD = C_LIBRARY | CXX_LIBRARY | {f"c{name}" for name in _C.split()}

# These declare only types, macros and functions under prefixes of their own.
_NVIDIA = frozenset(
    "cuda.h cuda_runtime.h cuda_runtime_api.h cuda_profiler_api.h device_launch_parameters.h"
    " driver_types.h vector_types.h math_constants.h cuComplex.h cuda_fp16.h cublas_v2.h cudnn.h"
    " cufft.h curand.h cusolverDn.h cusparse.h cublasLt.h cublas_api.h"
    " library_types.h".split()
)
_KNOWN = STANDARD | _NVIDIA | {"stdbool.h", "omp.h", "xmmintrin.h", "emmintrin.h", "NvInfer.h"}
# These keep to namespaces or prefixes of their own too, but mean something else to other compilers.
_THRUST = re.compile(r"thrust/[\w/]+\.h|cub/[\w/]+\.cuh")
# Any compiler reads these, and they change nothing for code that has none of the words.
_PORTABLE_THRUST = re.compile(r"thrust/\w+\.h")
NAMES_THRUST = re.compile(r"(thrust|cub|cuda|nv)$|_*(THRUST|CUB|CCCL|LIBCUDACXX|NV|NVTX)_|nvtx")
_FOR_NVCC = frozenset(("curand_kernel.h", "cooperative_groups.h", "cuda_bf16.h"))
_LINKED_ANYWAY = re.compile(
    r"[a-z_]+|(sys|cuda)/.+|(fcntl|dirent|strings|malloc|memory|pthread|complex|setjmp)\.h"
)

# The arguments of a call can lead to Thrust's functions of these names, if their header is in.
THRUST_FUNCTIONS = re.compile(
    r"adjacent_difference|advance|(all|any|none)_of|binary_search|distance|equal(_range)?|next|prev"
    r"|(uninitialized_)?(copy|fill)(_if|_n)?|(count|find|gather|scatter)(_if|_if_not)?|for_each(_n)?"
    r"|(transform_)?((in|ex)clusive_scan|reduce)(_by_key|_into)?|generate(_n)?|inner_product"
    r"|is_(partitioned|sorted)(_until)?|(lower|upper)_bound|(min|max|minmax)_element|mismatch"
    r"|(stable_)?(sort|partition)(_by_key|_copy|_point)?|sequence|tabulate|transform(_if)?"
    r"|(remove|replace|reverse|shuffle|unique|merge)(_by_key)?(_copy|_count)?(_if)?|swap_ranges"
    r"|set_(union|intersection|(symmetric_)?difference)(_by_key)?|make_\w+_iterator"
    r"|(get|return)_temporary_buffer|raw_(pointer|reference)_cast|device_(free|delete)"
)

# Once a header here is in, no other header changes what these macros and functions mean.
_OWNED = tuple(
    (frozenset(headers.split()), re.compile(names))
    for headers, names in (
        ("limits.h climits", r"CHAR_BIT|[SU]?(CHAR|SHRT|INT|L?LONG)_M(AX|IN)"),
        ("float.h cfloat", r"(FLT|L?DBL)_\w+"),
        ("stdint.h cstdint", r"U?INT(\d+|PTR|MAX)_(MAX|MIN|C)|SIZE_MAX"),
        ("math.h cmath", r"M_\w+|NAN|INFINITY|HUGE_VAL|std::(?!div|labs)\w+"),
        ("math.h", r"::(?!div|labs)\w+"),
        ("stddef.h cstddef stdlib.h cstdlib stdio.h cstdio string.h cstring", r"NULL"),
        ("cuda_runtime.h cuda_runtime_api.h", r"CUDART_VERSION"),
        ("math_constants.h", r"CUDART_(?!VERSION)\w+"),
        ("cuda.h", r"CUDA_VERSION"),
        ("cudnn.h", r"CUDNN_\w+"),
        ("cublas_v2.h", r"CUBLAS_VER\w+"),
        ("NvInfer.h", r"NV_TENSORRT_\w+"),
        ("cufft.h", r"CUFFT_VER\w+"),
        ("curand.h", r"CURAND_(H_|VER\w+)"),
    )
)
_FROM_A_HEADER = re.compile(
    r"_GLIBCXX|__GLIBC|__USE_|_POSIX|_XOPEN|__WORDSIZE|__BYTE_ORDER$|__cpp_lib|__\w+_defined$"
    r"|CU(DNN|BLAS|FFT|RAND|SOLVER|SPARSE|DART|DA)_(VER|MAJOR|MINOR|PATCH)"
    r"|CU(DNN|BLAS|RAND|SOLVER|SPARSE)\w*_H_$|(THRUST|CUB|CCCL)_\w*(VERSION|SYSTEM|DIALECT)"
    r"|NV_TENSORRT_|CUDART_|CUFFT_(FORWARD|INVERSE)$|CUDNN_(DIM_MAX|BN_MIN|LRN_M)"
)
_LIKE_A_GUARD = re.compile(r"_\w*_(H|HPP|h)(_INCLUDED)?_*$|_\w+_(T|DEFINED|DECLARED)_*$")
_STEERS_A_HEADER = re.compile(
    r"_[_A-Z]|NDEBUG$|CUDA_(API|NO|FORCE|ENABLE)_|CU\w*API$|DISABLE_CU|QUALIFIERS$"
    r"|(THRUST|CUB|CCCL|LIBCUDACXX|NVTX)_(?!\w*(CHECK|CALL))"  # apart from users' error checks
)
# Reserved names that only generators use: `__TMWTYPES__`, `_HAVE_part`.
_FROM_A_GENERATOR = re.compile(r"_+(MW_|TMW|RTW)|_(?!GLIBC|CCCL|LIBC|POSIX)[A-Z]{4,}_\w*[a-z]{3}")

ALWAYS_DEFINED = ("__linux__", "__GNUC__", "__STDC__")
NVCC_MACROS = ("__CUDACC__", "__NVCC__")

# Never defined on Linux, although their names are the compiler's to define.
_FOREIGN_MACROS = frozenset(
    "_WIN32 _WIN64 __WIN32__ _MSC_VER __APPLE__ __MACH__ __CYGWIN__ __MINGW32__ __MINGW64__"
    " __LCC__ __BORLANDC__ __WATCOMC__ __MWERKS__ __APPLE_CC__ __ICL __CUDACC_RTC__".split()
)

# Which overloads of these a C++ file sees depends on its standard headers.
MATHS = frozenset(
    "abs labs div fabs fmod remainder remquo fma fmax fmin fdim exp exp2 expm1 log log2 log10 log1p"
    " pow sqrt cbrt hypot sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh erf"
    " erfc tgamma lgamma ceil floor trunc round lround llround nearbyint rint lrint llrint frexp"
    " ldexp modf scalbn scalbln ilogb logb nextafter nexttoward copysign fpclassify isfinite isinf"
    " isnan isnormal signbit".split()
)

# A compiler's own value for these may differ in the last bit from the library's.
INEXACT_MATHS = frozenset(
    name + suffix
    for name in "exp exp2 exp10 expm1 log log2 log10 log1p pow cbrt hypot sin cos tan sincos asin"
    " acos atan atan2 sinh cosh tanh asinh acosh atanh erf erfc tgamma lgamma".split()
    for suffix in ("", "f", "l")
)

# nvcc gives host code overloads of these that the standard headers lack.
CUDA_MATHS = frozenset(
    "min max umin umax llmin llmax ullmin ullmax copysign cospi sinpi sincos sincospi erfinv"
    " erfcinv erfcx exp10 j0 j1 jn y0 y1 yn normcdf normcdfinv rcbrt rsqrt"
    " cyl_bessel_i0 cyl_bessel_i1 cyl_bessel_i0f cyl_bessel_i1f"
    " rsqrtf rcbrtf sinpif cospif sincospif erfinvf erfcinvf erfcxf normcdff normcdfinvf".split()
)
# nvcc declares these standard functions for the device too, and so any definition of one.
DECLARED_BY_NVCC = frozenset(
    "abort alloca atexit clock forward fprintf free malloc memcpy memset move printf swap".split()
).union(
    f"{n}{end}" for n in (*MATHS, *CUDA_MATHS, "llabs", "nan", "norm") for end in ("", "f", "l")
)
# Other functions on numbers that a CUDA source has without an #include, and may overload.
_FROM_CUDA = re.compile(
    r"_[_A-Z]|_m[m_]|_exit$|_to(low|upp)er$|atomic|curand|skipahead|(tex|surf)[123C]"
    r"|r?norm([34]d)?f?$|rhypotf?$|fdividef?$|saturate$|clock64$|h2?(exp|log|sin|cos|r?sqrt|rcp)"
)
# The host pass of nvcc leaves __CUDA_ARCH__ undefined too.
NEEDS_NVCC = re.compile(
    r"__(global|device|constant|shared|managed|noinline|launch_bounds|grid_constant)__$|<<<"
    r"|__CUDA(?!_ARCH__$|CC_RTC__$)|__NV|CUDA_DOUBLE_MATH|(__)?(half2?|nv_bfloat162?)$"
    r"|__builtin_(LINE|COLUMN)$"  # nvcc's front end lays the code out anew
)

# These show names, and nvcc names an unnamed namespace after the file that it was given.
SHOW_NAMES = frozenset(("typeid", "target_type", "__PRETTY_FUNCTION__"))

# These give the name of the file that they are in.
NAME_THEIR_FILE = frozenset(("__FILE__", "__builtin_FILE", "assert"))

# These count the files of a compile, or name its first.
WHOLE_COMPILE = frozenset(("__COUNTER__", "__BASE_FILE__", "__INCLUDE_LEVEL__", "_Pragma"))


def _listed(file: str) -> frozenset[str]:
    return frozenset((Path(__file__).parent / file).read_text("ascii").partition("\n")[2].split())


# Of the STANDARD headers, and of those that they pull in.
MACROS = _listed("system_macros.txt")
NAMES = MACROS | _listed("system_functions.txt")


def is_known(header: str) -> bool:
    return header in _KNOWN or header in _FOR_NVCC or is_thrust(header)


def is_thrust(header: str) -> bool:
    return bool(_THRUST.fullmatch(header))


def suits_host_compiler(header: str) -> bool:
    return header in _KNOWN or bool(_PORTABLE_THRUST.fullmatch(header))


def has_cxx_library(headers: frozenset[str]) -> bool:
    return not (headers & CXX_LIBRARY).issubset(PRELUDE) or any(map(is_thrust, headers))


def is_header_macro(name: str) -> bool:
    return name in MACROS or bool(_FROM_A_HEADER.match(name))


def may_guard_a_header(macro: str) -> bool:
    return bool(_LIKE_A_GUARD.match(macro)) and not _FROM_A_GENERATOR.match(macro)


def may_be_overloaded(name: str) -> bool:
    is_listed = name in NAMES or name in CUDA_MATHS
    return is_listed or bool(_FROM_CUDA.match(name) or THRUST_FUNCTIONS.fullmatch(name))


def is_linked_anyway(header: str) -> bool:
    """Return whether it runs no code at start and needs no library that a CUDA program lacks."""
    return is_known(header) or bool(_LINKED_ANYWAY.fullmatch(header))


def leaves_undefined(macro: str) -> bool:
    """Return whether neither the compiler nor a known header defines it."""
    is_theirs = macro.startswith("_") or macro in ("linux", "unix", "true", "false")
    is_foreign = macro in _FOREIGN_MACROS or bool(_FROM_A_GENERATOR.match(macro))
    return is_foreign or not (is_theirs or is_header_macro(macro))


def is_settled(name: str, included: frozenset[str]) -> bool:
    return any(headers & included and names.fullmatch(name) for headers, names in _OWNED)


def steers_headers(macro: str) -> bool:
    return macro in NAMES or bool(
        _STEERS_A_HEADER.match(macro) and not _FROM_A_GENERATOR.match(macro)
    )
