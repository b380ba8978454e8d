cc_library(
    name = "binaries",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//codegen/user_kernels/loaders:__pkg__",
        "//device_overrides:__subpackages__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/support",
        "@deps//:zlib",
        "@deps//:zstd",
    ],
)
