load("//tools:embed.bzl", "embedded_files")

cc_library(
    name = "overrides",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//device_overrides:__pkg__"],
    deps = [
        ":cuda_on_hip_files",
        ":driver",
        ":hip_files",
        ":hip_header_files",
        "//device_overrides:interface",
        "//device_overrides:user_kernels",
        "//device_overrides/gpu:overrides",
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
    name = "hip_files",
    srcs = glob(["shipped/*"]) + ["//device_overrides/gpu:shipped"],
)

cc_library(
    name = "declarations",
    hdrs = ["shipped/hip_driver.h"],
    strip_include_prefix = "shipped",
    visibility = ["//tests:__subpackages__"],
    deps = ["//device_overrides/gpu:calls"],
)

# The tool finds a GPU just as a bundle does.
cc_library(
    name = "driver",
    srcs = ["shipped/hip_driver.cpp"],
    linkopts = ["-ldl"],
    deps = [":declarations"],
)

cc_library(
    name = "runtime",
    srcs = [
        "shipped/hip_device.cpp",
        "shipped/hip_kernels.cpp",
    ],
    hdrs = ["shipped/hip_kernels.h"],
    strip_include_prefix = "shipped",
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":driver",
        "//device_overrides/gpu:device",
    ],
)
