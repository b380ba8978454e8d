cc_test(
    name = "scheduler_test",
    size = "small",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    copts = ["-D_GLIBCXX_ASSERTIONS"],
    deps = [
        "//runtime/shipped/generation:scheduler",
        "@deps//:doctest",
    ],
)
