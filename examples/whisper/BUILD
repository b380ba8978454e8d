cc_binary(
    name = "transcribe",
    srcs = ["transcribe.cpp"],
    linkopts = ["-ldl"],
    deps = ["//runtime/shipped:api"],
)
