# Files that start with a vendor's name are its own; the rest is one suite for both.
VENDORS = [
    "cuda",
    "hip",
]

cc_library(
    name = "suite",
    srcs = glob(
        ["*.cc"],
        exclude = [vendor + "_*" for vendor in VENDORS],
    ),
    hdrs = glob(["*.h"]),
    copts = ["-O0"],
    deps = [
        "//runtime/shipped:runtime",
        "//tests/support/stand_in_driver:header",
        "@deps//:doctest",
    ],
    alwayslink = True,
)

[cc_test(
    name = vendor + "_test",
    size = "small",
    srcs = glob([vendor + "_*.cc"]),
    copts = ["-O0"],
    linkopts = [
        "-ldl",
        "-pthread",
    ],
    deps = [
        ":suite",
        "//device_overrides/{}:runtime".format(vendor),
        "//tests/support/stand_in_driver:" + vendor,
    ],
) for vendor in VENDORS]
