cc_library(
    name = "operators",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/executors",
        "//codegen/frontends",
        "//codegen/user_kernels/launches",
    ],
)
