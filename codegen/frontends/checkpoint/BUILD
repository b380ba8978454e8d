load("//tools:embed.bzl", "embedded_files")

cc_library(
    name = "checkpoint",
    srcs = glob(["*.cc"]),
    hdrs = glob(["*.h"]),
    visibility = [
        "//codegen/driver:__pkg__",
        "//tests:__subpackages__",
    ],
    deps = [
        ":exporter_files",
        "//codegen/frontends/pt2",
        "//runtime/shipped/generation:step_format",
    ],
)

embedded_files(
    name = "exporter_files",
    srcs = glob(["exporter/*.py"]),
)
