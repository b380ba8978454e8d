cc_library(
    name = "rows",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/executors:__pkg__",
        "//codegen/kernels/gemm:__pkg__",
        "//codegen/kernels/maps:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//codegen/kernels/tile"],
)
