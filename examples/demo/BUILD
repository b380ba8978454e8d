filegroup(
    name = "model",
    srcs = [
        "demo.pt2",
        "expected.safetensors",
        "inputs.safetensors",
    ],
    visibility = ["//codegen/driver:__pkg__"],
)
