cc_library(
    name = "plan",
    srcs = glob(
        ["*.cc"],
        exclude = ["weight_layout.cc"],
    ),
    hdrs = ["plan.h"],
    visibility = [
        "//codegen/emit:__pkg__",
        "//codegen/kernels/builder:__pkg__",
        "//codegen/toolchain:__pkg__",
        "//codegen/user_kernels/plan_file:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        "//codegen/shape",
        "//device_overrides:interface",
    ],
)

cc_library(
    name = "weight_layout",
    srcs = ["weight_layout.cc"],
    hdrs = ["weight_layout.h"],
    visibility = [
        "//codegen/emit:__pkg__",
        "//codegen/weights:__pkg__",
    ],
    deps = ["//codegen/support"],
)
