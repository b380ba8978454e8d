load("//tools:embed.bzl", "embedded_files")

cc_library(
    name = "overrides",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-ldl"],
    visibility = ["//device_overrides:__pkg__"],
    deps = [
        ":cuda_files",
        "//codegen/user_kernels/binaries",
        "//device_overrides:interface",
        "//device_overrides:user_kernels",
        "//device_overrides/gpu:overrides",
    ],
)

embedded_files(
    name = "cuda_files",
    srcs = glob(["shipped/*"]) + ["//device_overrides/gpu:shipped"],
)

cc_library(
    name = "runtime",
    srcs = glob(["shipped/*.cpp"]),
    hdrs = glob(["shipped/*.h"]),
    strip_include_prefix = "shipped",
    visibility = ["//tests:__subpackages__"],
    deps = ["//device_overrides/gpu:device"],
)
