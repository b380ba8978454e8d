load("//tools:embed.bzl", "embedded_files")

cc_library(
    name = "extensions",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//codegen/user_kernels/loaders:__pkg__"],
    deps = [
        ":torch_files",
        "//device_overrides:user_kernels",
    ],
)

embedded_files(
    name = "torch_files",
    srcs = ["torch_names.cuh"],
)
