cc_library(
    name = "binaries",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/cli:__pkg__",
        "//codegen/plan_file:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/support",
        "@deps//:zlib",
        "@deps//:zstd",
    ],
)
