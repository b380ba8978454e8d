package(default_visibility = ["//visibility:public"])

# Shipped files include each other by base name, since a bundle keeps them all in one folder.
cc_library(
    name = "api",
    hdrs = [
        "ingot.h",
        "ingot_loader.h",
    ],
    linkopts = ["-ldl"],
    strip_include_prefix = ".",
    deps = ["@deps//:dlpack"],
)

cc_library(
    name = "weights_format",
    hdrs = ["weights_format.h"],
    strip_include_prefix = ".",
)

cc_library(
    name = "failure",
    hdrs = ["failure.h"],
    strip_include_prefix = ".",
    deps = [":api"],
)

cc_library(
    name = "runtime",
    srcs = glob(["*.cpp"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-ldl"],
    strip_include_prefix = ".",
    deps = ["@deps//:dlpack"],
)

filegroup(
    name = "shipped",
    srcs = glob([
        "*.h",
        "*.cpp",
    ]) + ["@deps//:dlpack_header"],
)
