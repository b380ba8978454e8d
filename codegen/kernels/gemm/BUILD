cc_library(
    name = "gemm",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/executors:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/kernels/maps",
        "//codegen/kernels/operands",
        "//codegen/kernels/rows",
        "//codegen/kernels/tile",
    ],
)
