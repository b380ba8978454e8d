cc_library(
    name = "executors",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//codegen/user_kernels/operators:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/graph/math",
        "//codegen/kernels/attention",
        "//codegen/kernels/builder",
        "//codegen/kernels/gemm",
        "//codegen/kernels/maps",
        "//codegen/kernels/operands",
        "//codegen/kernels/rows",
    ],
)
