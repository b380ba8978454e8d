# The server's own symbols stay undefined until it opens this, since its library has a different name in each package.
cc_binary(
    name = "libtriton_ingot.so",
    srcs = glob([
        "*.cc",
        "*.h",
    ]),
    additional_linker_inputs = ["exports.map"],
    copts = [
        "-ffunction-sections",
        "-fdata-sections",
    ],
    linkopts = [
        "-s",
        "-Wl,--gc-sections",
        "-Wl,--version-script=$(location exports.map)",
    ],
    linkshared = True,
    visibility = ["//codegen/driver:__pkg__"],
    deps = [
        "//device_overrides/cuda:driver",
        "//runtime/shipped:api",
        "//runtime/shipped/kernels:scalar",
        "@deps//:json",
    ],
)
