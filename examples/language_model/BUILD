cc_binary(
    name = "language_model",
    srcs = ["language_model.cpp"],
    linkopts = ["-ldl"],
    deps = ["//runtime/shipped:api"],
)
