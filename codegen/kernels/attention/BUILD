cc_library(
    name = "attention",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/executors:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/kernels/maps",
        "//codegen/kernels/operands",
        "//codegen/kernels/tile",
        "//runtime/shipped/generation:step_format",
    ],
)
