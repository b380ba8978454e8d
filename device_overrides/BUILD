cc_library(
    name = "interface",
    hdrs = [
        "overrides.h",
        "target.h",
    ],
    visibility = ["//:__subpackages__"],
    deps = ["//codegen/support"],
)

cc_library(
    name = "user_kernels",
    hdrs = ["user_kernels.h"],
    visibility = [
        "//codegen/user_kernels/loaders:__pkg__",
        "//device_overrides:__subpackages__",
    ],
    deps = [
        "//codegen/user_kernels/binaries",
        "//codegen/user_kernels/toolbox",
    ],
)

cc_library(
    name = "registry",
    srcs = ["registry.cc"],
    hdrs = ["registry.h"],
    visibility = ["//:__subpackages__"],
    deps = [
        ":interface",
        "//device_overrides/cuda:overrides",
        "//device_overrides/hip:overrides",
        "//device_overrides/host:overrides",
    ],
)
