load("//tools:embed.bzl", "embedded_files")

cc_library(
    name = "overrides",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = ["//device_overrides:__pkg__"],
    deps = [
        ":host_files",
        "//device_overrides:interface",
        "//device_overrides:user_kernels",
    ],
)

embedded_files(
    name = "host_files",
    srcs = glob(["shipped/*"]),
)

cc_library(
    name = "runtime",
    srcs = glob(["shipped/*.cpp"]),
    hdrs = glob(["shipped/*.h"]),
    strip_include_prefix = "shipped",
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//runtime/shipped:runtime",
        "//runtime/shipped/kernels:scalar",
    ],
)
