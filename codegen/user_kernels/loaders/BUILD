cc_library(
    name = "loaders",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//codegen/user_kernels/launches:__pkg__",
        "//codegen/user_kernels/operators:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/user_kernels/binaries",
        "//codegen/user_kernels/extensions",
        "//codegen/user_kernels/plan_file",
        "//device_overrides:registry",
        "//device_overrides:user_kernels",
    ],
)
