cc_library(
    name = "pt2",
    srcs = glob([
        "*.cc",
        "operators/*.cc",
        "operators/*.h",
    ]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//codegen/frontends/checkpoint:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/frontends",
        "//codegen/graph",
        "//codegen/graph/math",
    ],
)
