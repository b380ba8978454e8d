cc_library(
    name = "graph",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/frontends:__subpackages__",
        "//codegen/graph/math:__pkg__",
        "//codegen/kernels/builder:__pkg__",
        "//codegen/passes:__pkg__",
        "//codegen/weights:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/shape",
        "//codegen/support",
        "//runtime/shipped/kernels:scalar",
    ],
)
