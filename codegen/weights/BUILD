cc_library(
    name = "weights",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/graph",
        "//codegen/plan:weight_layout",
        "//runtime/shipped:weights_format",
    ],
)
