cc_library(
    name = "launches",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//codegen/user_kernels/operators:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/user_kernels/loaders",
        "//codegen/user_kernels/plan_file",
    ],
)
