package(default_visibility = ["//visibility:public"])

# Shipped headers include each other by base name, since a bundle keeps them all in one folder.
cc_library(
    name = "scalar",
    hdrs = [
        "codes.h",
        "scalar_ops.h",
        "scalar_special.h",
        "scalar_types.h",
    ],
    strip_include_prefix = ".",
)

filegroup(
    name = "shipped",
    srcs = glob([
        "*.h",
        "*.cuh",
    ]),
)
