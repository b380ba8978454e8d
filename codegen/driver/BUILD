load("//tools:embed.bzl", "embedded_files")

cc_library(
    name = "driver",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/cli:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":demo_files",
        ":triton_backend_files",
        "//codegen/emit",
        "//codegen/executors",
        "//codegen/frontends/checkpoint",
        "//codegen/frontends/onnx",
        "//codegen/frontends/pt2",
        "//codegen/passes",
        "//codegen/toolchain",
        "//codegen/user_kernels/binaries",
        "//codegen/user_kernels/launches",
        "//codegen/user_kernels/loaders",
        "//codegen/user_kernels/operators",
        "//codegen/weights",
        "//device_overrides:registry",
        "//runtime/shipped:api",
    ],
)

embedded_files(
    name = "demo_files",
    srcs = ["//examples/demo:model"],
)

embedded_files(
    name = "triton_backend_files",
    srcs = ["//runtime/triton_server:libtriton_ingot.so"],
)
