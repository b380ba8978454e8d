cc_library(
    name = "support",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    linkopts = ["-pthread"],
    visibility = ["//visibility:public"],
    deps = [
        "//third_party:fmt",
        "//tools:precompiled",
        "@deps//:json",
        "@deps//:xxhash",
        "@deps//:zlib",
    ],
)
