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

DRIVER_HEADERS = [
    "shipped/cuda_context.h",
    "shipped/cuda_driver.h",
]

# The server's backend reaches the driver just as a bundle does.
cc_library(
    name = "driver",
    srcs = ["shipped/cuda_driver.cpp"],
    hdrs = DRIVER_HEADERS,
    linkopts = ["-ldl"],
    strip_include_prefix = "shipped",
    visibility = ["//runtime/triton_server:__pkg__"],
    deps = ["//device_overrides/gpu:calls"],
)

cc_library(
    name = "runtime",
    srcs = glob(
        ["shipped/*.cpp"],
        exclude = ["shipped/cuda_driver.cpp"],
    ),
    hdrs = glob(
        ["shipped/*.h"],
        exclude = DRIVER_HEADERS,
    ),
    strip_include_prefix = "shipped",
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":driver",
        "//device_overrides/gpu:device",
    ],
)
