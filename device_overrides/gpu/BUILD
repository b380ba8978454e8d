package(default_visibility = ["//device_overrides:__subpackages__"])

# What the CUDA and HIP devices have in common. It is not a device itself.
cc_library(
    name = "overrides",
    srcs = ["overrides.cc"],
    hdrs = ["overrides.h"],
    deps = [
        "//codegen/toolchain",
        "//device_overrides:interface",
    ],
)

filegroup(
    name = "shipped",
    srcs = glob(["shipped/*"]),
)

cc_library(
    name = "calls",
    hdrs = ["shipped/gpu_calls.h"],
    strip_include_prefix = "shipped",
    deps = ["//runtime/shipped:failure"],
)

cc_library(
    name = "device",
    hdrs = ["shipped/gpu_device.h"],
    strip_include_prefix = "shipped",
    deps = [
        ":calls",
        "//runtime/shipped:runtime",
    ],
)
