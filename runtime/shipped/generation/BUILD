package(default_visibility = ["//visibility:public"])

cc_library(
    name = "step_format",
    hdrs = ["step_format.h"],
    strip_include_prefix = ".",
)

# The part that knows of no device.
cc_library(
    name = "scheduler",
    srcs = [
        "page_pool.cpp",
        "request.cpp",
        "scheduler.cpp",
        "step_tables.cpp",
    ],
    hdrs = glob(["*.h"]),
    strip_include_prefix = ".",
    deps = ["//runtime/shipped:runtime"],
)

cc_library(
    name = "generator",
    srcs = [
        "generator.cpp",
        "step_runner.cpp",
    ],
    deps = [":scheduler"],
)

filegroup(
    name = "shipped",
    srcs = glob([
        "*.h",
        "*.cpp",
    ]),
)
