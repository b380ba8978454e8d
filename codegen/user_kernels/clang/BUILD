cc_binary(
    name = "ingot-clang",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    # Clang's headers are slow to optimise, and the work is all done in its libraries.
    copts = ["-O0"],
    linkopts = [
        "-s",
        "-Wl,--gc-sections",
    ],
    visibility = ["//visibility:public"],
    deps = ["@deps//:clang_tooling"],
)
