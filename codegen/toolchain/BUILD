cc_library(
    name = "toolchain",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//codegen/user_kernels/loaders:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//codegen/plan"],
)
