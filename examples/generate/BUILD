cc_binary(
    name = "generate",
    srcs = ["generate.cpp"],
    linkopts = ["-ldl"],
    deps = ["//runtime/shipped:api"],
)
