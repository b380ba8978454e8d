load("//tools:embed.bzl", "embedded_files")

cc_library(
    name = "toolbox",
    srcs = ["toolbox.cc"],
    hdrs = ["toolbox.h"],
    visibility = [
        "//codegen/user_kernels/extensions:__pkg__",
        "//device_overrides:__subpackages__",
    ],
    deps = [
        ":script_files",
        "//codegen/toolchain",
        "//device_overrides:interface",
    ],
)

embedded_files(
    name = "script_files",
    srcs = ["compile_triton.py"],
)
