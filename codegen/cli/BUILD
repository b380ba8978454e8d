load("//tools:embed.bzl", "embedded_files")

cc_library(
    name = "commands",
    srcs = glob(
        ["*.cc"],
        exclude = ["main.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = [
        ":demo_files",
        ":triton_backend_files",
        "//codegen/driver",
    ],
)

cc_binary(
    name = "ingot",
    srcs = ["main.cc"],
    # Parsing arguments needs no speed, and CLI11 is slow to optimise.
    copts = ["-O0"],
    linkopts = ["-s"],
    visibility = ["//visibility:public"],
    deps = [
        ":commands",
        "@deps//:cli11",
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
