# The tools that are fetched, and how they are laid out. Each toolkit, compiler and library
# becomes one folder. routes.yaml chooses among them, and families.yaml has the libraries.
#
# A group of packages:
#   source, specs  where from, and which, in that source's notation
#   repository     which of the source's indexes: a manifest, or an apt repository and its suite
#   cpu            whose packages; the build machine's unless stated
#   glibc          the oldest that they must serve; 2.17 unless stated
#   omit           dependencies that are of no use
#   drop           files to leave out; * also matches /
#   move           folder: its new place. The first that fits wins; * stays within one name
# A folder:
#   packages       groups; of two files with one name, the first wins
#   write, append  file: text. A file that begins with #! is a program
#   strip          files that lose their debug information
#   cxx            a compiler's C++ driver
#
# {cpu} is the target's CPU; {conda} and {build_conda} are conda's names for the target and the
# build machine. {triple} and {target_dir} are the target's, in conda's and nvcc's spelling.
# {cuda} is the release, {dashed} the same as 12-6, and {gcc} the newest gcc that it accepts.
# {glibc} is the target's, {own_gcc} its compiler's major version, and {suite} its L4T as r36.4.
# {version} and {major} are a library's own; the keys of components.yaml serve as names too.

# A toolkit is one of these, and the `cudart` of a family.
nvcc:
  conda:
    packages:
      - source: conda
        specs: ["cuda-nvcc-tools {cuda}.*", "cuda-nvvm-tools {cuda}.*",
                "cuda-nvcc-dev_{build_conda} {cuda}.*"]
        omit: [cuda-version, cuda-nvvm-dev_*, libgomp, _openmp_mutex, "*-ng"]
        drop: [info/*, targets/*/lib/*]
        move: {targets/*: "targets/{target_dir}"}
    write: &profile
      bin/nvcc.profile: |
        TOP = $(_HERE_)/..
        CICC_PATH = $(TOP)/nvvm/bin
        NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
        PATH += $(CICC_PATH):$(_HERE_):
        INCLUDES += "-I$(TOP)/$(_TARGET_DIR_)/include" $(_SPACE_)
        SYSTEM_INCLUDES += "-isystem" "$(TOP)/$(_TARGET_DIR_)/include/cccl" $(_SPACE_)
        LIBRARIES =+ $(_SPACE_) "-L$(TOP)/$(_TARGET_DIR_)/lib"

  wheels:
    packages:
      - source: pypi
        specs: ["nvidia-cuda-nvcc=={cuda}.*", "nvidia-nvvm=={cuda}.*", "nvidia-cuda-crt=={cuda}.*"]
        drop: ["*.dist-info/*", "*/.metadata/*", "*.py"]
        move: {nvidia/cu13/include: "targets/{target_dir}/include", nvidia/cu13: .}
    write: *profile

  redist:
    packages:
      - source: redist
        repository: "cuda/{label}"
        specs: [cuda_nvcc]
        move: {"*/include": "targets/{target_dir}/include", "*": .}
    write: *profile

  # The files' places are checked; that the x86-64 repositories have such an index is not.
  jetson:
    packages:
      - source: jetson-apt
        repository: "{tools} {suite}"
        specs: ["cuda-nvcc-{dashed}"]
        drop: [usr/local/cuda-*/targets/*/lib/*]
        move: {usr/local/cuda-*/targets/*: "targets/{target_dir}", usr/local/cuda-*: .}
    write: *profile

# By name, then by the build machine's CPU.
compilers:
  host:
    x86_64: &native
      packages:
        - source: conda
          specs: ["gxx_impl_{conda} {gcc}.*"]
          omit: &system [sysroot_*, kernel-headers_*, tzdata]
          # gcc's specs file would write its own folder into every RPATH.
          drop: &gcc-files [info/*, share/*, lib/gcc/*/specs]
        - &sysroot
          source: conda
          specs: ["sysroot_{conda} <={glibc}"]
          glibc: "{glibc}"
          omit: [tzdata]
          drop: [info/*]
      # The machine's own headers and libraries are searched too, after the compiler's.
      write:
        bin/g++: |
          #!/bin/sh
          exec "${0%/*}/{triple}-g++" "$@" -idirafter /usr/local/include \
            -idirafter /usr/include/{cpu}-linux-gnu -idirafter /usr/include \
            -Wl,-L/usr/local/lib,-L/usr/lib/{cpu}-linux-gnu,-L/usr/lib64 \
            -Wl,-rpath-link,/usr/lib/{cpu}-linux-gnu:/usr/lib64
      cxx: bin/g++
      strip: &libstdcxx ["lib/gcc/{triple}/*/libstdc++.a"]
    aarch64: *native

  # nvcc 12.6 stops at gcc 13, so x86-64 pairs clang with that gcc's libraries.
  clang-18:
    x86_64:
      packages:
        - source: conda
          specs: [clang-18, binutils_impl_linux-aarch64, libstdcxx-devel_linux-aarch64 13.4.0.*,
                  libgcc-devel_linux-aarch64 13.4.0.*]
          omit: *system
          drop: [info/*, share/*]
        - *sysroot
        # Every target has zlib, and cuDNN needs it to start under emulation.
        - &zlib
          source: conda
          cpu: "{cpu}"
          specs: [libzlib]
          omit: [libgcc*, libgomp, _*_mutex]
          drop: [info/*]
          move: {lib: system}
      write:
        bin/clang++: |
          #!/bin/sh
          top=${0%/bin/*}
          exec "$top/bin/clang-18" --driver-mode=g++ --no-default-config \
            --start-no-unused-arguments --target={triple} --sysroot="$top/{triple}/sysroot" \
            --gcc-install-dir="$top/lib/gcc/{triple}/13.4.0" -B"$top/{triple}/bin" \
            --ld-path="$top/bin/{triple}-ld" --end-no-unused-arguments "$@"
      # Objects then need nothing of libstdc++ 13 for streams (GLIBCXX_3.4.32) or strings (3.4.31),
      # so the board's own g++ can link a static library that was built here.
      append: &older-libstdcxx
        "lib/gcc/{triple}/13.4.0/include/c++/{triple}/bits/c++config.h": |
          #undef _GLIBCXX_USE_INIT_PRIORITY_ATTRIBUTE
          #define _GLIBCXX_USE_INIT_PRIORITY_ATTRIBUTE 0
          #undef _GLIBCXX_EXTERN_TEMPLATE
          #define _GLIBCXX_EXTERN_TEMPLATE -1
      cxx: bin/clang++
      strip: *libstdcxx
    aarch64:
      packages:
        - {source: conda, specs: [gxx_impl_linux-aarch64 13.4.0.*], omit: *system, drop: *gcc-files}
        - *sysroot
        - *zlib
      append: *older-libstdcxx
      cxx: "bin/{triple}-g++"
      strip: *libstdcxx

  # gcc 14's libstdc++ is the one that Ubuntu 24.04 ships, so programs share the board's.
  gcc-14:
    x86_64: &gcc-14
      packages:
        - {source: conda, specs: ["gxx_impl_{conda} 14.*"], omit: *system, drop: *gcc-files}
        - *sysroot
        - *zlib
      cxx: "bin/{triple}-g++"
    aarch64: *gcc-14

  # A g++ of the target's own major version shares its libstdc++.
  own-gcc:
    x86_64: &own-gcc
      packages:
        - {source: conda, specs: ["gxx_impl_{conda} {own_gcc}.*"], omit: *system, drop: *gcc-files}
        - *sysroot
        - *zlib
      cxx: "bin/{triple}-g++"
    aarch64: *own-gcc
