cc_binary(
    name = "operator_docs",
    srcs = ["main.cc"],
    deps = [
        "//codegen/frontends/onnx",
        "//codegen/frontends/pt2",
    ],
)
