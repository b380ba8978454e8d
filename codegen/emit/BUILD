load("//tools:embed.bzl", "embedded_files")

cc_library(
    name = "emit",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":generation_files",
        ":notice_files",
        ":runtime_files",
        ":template_files",
        "//codegen/plan",
        "//codegen/plan:weight_layout",
        "//runtime/shipped/generation:step_format",
    ],
)

embedded_files(
    name = "generation_files",
    srcs = ["//runtime/shipped/generation:shipped"],
)

embedded_files(
    name = "notice_files",
    srcs = ["//third_party/notices:shipped"],
)

embedded_files(
    name = "runtime_files",
    srcs = [
        "//runtime/shipped",
        "//runtime/shipped/kernels:shipped",
    ],
)

embedded_files(
    name = "template_files",
    srcs = glob(["templates/*"]),
)
