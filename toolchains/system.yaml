# What every Linux target with an NVIDIA GPU has, whatever its release.

# Glob patterns; {major} is the library's major version.
sonames: [ld-linux*.so.*, libc.so.6, libm.so.6, libmvec.so.1, libdl.so.2, librt.so.1,
          libpthread.so.0, libutil.so.1, libresolv.so.2, libanl.so.1, libstdc++.so.6,
          libgcc_s.so.1, libgomp.so.1, libatomic.so.1, libcuda.so.1]
cudnn: ["libcudnn*.so.{major}"]
tensorrt: ["libnvinfer*.so.{major}", "libnvonnxparser.so.{major}"]

# C++ standard, oldest first: the first gcc that takes its name after -std.
standards: {98: 3, 03: 4, 11: 4.7, 14: 4.9, 17: 5, 20: 10, 23: 11, 26: 14}
