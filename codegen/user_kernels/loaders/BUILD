load("//tools:embed.bzl", "embedded_files")

cc_library(
    name = "loaders",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//codegen/user_kernels/launches:__pkg__",
        "//codegen/user_kernels/operators:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":cuda_on_hip_files",
        ":hip_header_files",
        ":script_files",
        "//codegen/toolchain",
        "//codegen/user_kernels/binaries",
        "//codegen/user_kernels/plan_file",
        "//device_overrides/hip:overrides",
    ],
)

embedded_files(
    name = "cuda_on_hip_files",
    srcs = glob(["cuda_on_hip/*"]),
)

embedded_files(
    name = "hip_header_files",
    srcs = glob(["hip_headers/*"]),
)

embedded_files(
    name = "script_files",
    srcs = ["compile_triton.py"],
)
