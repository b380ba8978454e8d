cc_binary(
    name = "_native.abi3.so",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    copts = ["-fvisibility=hidden"],
    linkopts = [
        "-s",
        "-Wl,--gc-sections",
        "-Wl,--exclude-libs,ALL",
    ],
    linkshared = True,
    visibility = ["//visibility:public"],
    deps = [
        "//runtime/shipped:api",
        "@python//:headers",
    ],
)
