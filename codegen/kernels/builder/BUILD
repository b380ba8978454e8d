cc_library(
    name = "builder",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//codegen/executors:__pkg__",
        "//codegen/kernels:__subpackages__",
        "//codegen/user_kernels/operators:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/graph",
        "//codegen/plan",
    ],
)
