# The mathematics that front ends share. It knows no front end's operators.
cc_library(
    name = "math",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/executors:__pkg__",
        "//codegen/frontends:__subpackages__",
        "//codegen/passes:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//codegen/graph"],
)
