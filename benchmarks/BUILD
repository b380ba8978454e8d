cc_binary(
    name = "startup",
    srcs = ["startup.cpp"],
    deps = ["//runtime/shipped:api"],
)
