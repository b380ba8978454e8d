# What front ends share: their result, and how an operator is offered to a user's kernels.
cc_library(
    name = "frontends",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//codegen/frontends:__subpackages__",
        "//codegen/user_kernels/operators:__pkg__",
    ],
    deps = [
        "//codegen/graph",
        "//codegen/graph/math",
    ],
)
