cc_library(
    name = "plan_file",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/user_kernels/launches:__pkg__",
        "//codegen/user_kernels/loaders:__pkg__",
        "//codegen/user_kernels/operators:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/plan",
        "@deps//:toml",
    ],
)
