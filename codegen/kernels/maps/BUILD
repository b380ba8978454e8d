cc_library(
    name = "maps",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/executors:__pkg__",
        "//codegen/kernels/attention:__pkg__",
        "//codegen/kernels/gemm:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/kernels/rows",
        "//codegen/kernels/tile",
    ],
)
