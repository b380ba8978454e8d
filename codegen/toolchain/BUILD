cc_library(
    name = "toolchain",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//codegen/user_kernels/toolbox:__pkg__",
        "//device_overrides/gpu:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = ["//codegen/plan"],
)
