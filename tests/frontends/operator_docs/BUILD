cc_binary(
    name = "operator_docs",
    srcs = ["main.cc"],
    deps = ["//codegen/frontends/pt2"],
)
