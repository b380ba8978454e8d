cc_library(
    name = "commands",
    srcs = glob(
        ["*.cc"],
        exclude = ["main.cc"],
    ),
    hdrs = glob(["*.h"]),
    visibility = ["//tests:__subpackages__"],
    deps = ["//codegen/driver"],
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
