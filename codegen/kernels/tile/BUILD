cc_library(
    name = "tile",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/kernels/attention:__pkg__",
        "//codegen/kernels/gemm:__pkg__",
        "//codegen/kernels/maps:__pkg__",
        "//codegen/kernels/operands:__pkg__",
        "//codegen/kernels/rows:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//codegen/kernels/builder"],
)
