load("//tools:embed.bzl", "embedded_files")

cc_library(
    name = "extensions",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//codegen/user_kernels/loaders:__pkg__"],
    deps = [
        ":torch_files",
        "//codegen/user_kernels/toolbox",
    ],
)

embedded_files(
    name = "torch_files",
    srcs = ["torch_names.cuh"],
)
