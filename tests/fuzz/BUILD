# Each NAME.cc is a libFuzzer target. tools/fuzz builds and runs them; other builds only compile them.
TARGETS = {
    "archive": ["//codegen/frontends/pt2"],
    "code_object": ["//codegen/user_kernels/binaries"],
    "cubin": ["//codegen/user_kernels/binaries"],
    "expression": ["//codegen/shape"],
    "graph": ["//codegen/frontends/pt2"],
    "onnx": ["//codegen/frontends/onnx"],
    "plan": ["//codegen/user_kernels/plan_file"],
    "tensors": [],
}

cc_library(
    name = "fuzz",
    hdrs = ["fuzz.h"],
    deps = ["//codegen/support"],
)

[cc_library(
    name = name,
    srcs = [name + ".cc"],
    deps = deps + [":fuzz"],
    alwayslink = True,
) for name, deps in TARGETS.items()]

[cc_binary(
    name = name + "_fuzzer",
    linkopts = ["-fsanitize=fuzzer"],
    tags = ["manual"],
    deps = [name],
) for name in TARGETS]
