cc_library(
    name = "passes",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/graph",
        "//codegen/graph/math",
    ],
)
