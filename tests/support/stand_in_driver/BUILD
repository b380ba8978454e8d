package(default_visibility = ["//tests:__subpackages__"])

# Each library has the same books, under one vendor's rules.
VENDORS = {
    "libcuda.so.1": (
        [
            "cubin.cc",
            "cuda_rules.cc",
            "ptx.cc",
            "tensor_maps.cc",
        ],
        [],
    ),
    "libamdhip64.so.6": (
        [
            "hip_calls.cc",
            "hip_rules.cc",
        ],
        [
            "//device_overrides/hip:declarations",
            "@deps//:json",
        ],
    ),
}

[cc_binary(
    name = name,
    srcs = srcs + [
        "contexts.cc",
        "kernels.cc",
        "memory.cc",
        "stand_in.h",
        "state.cc",
        "state.h",
        "streams.cc",
    ],
    copts = [
        "-O0",
        "-fvisibility=hidden",
    ],
    # It keeps its C++ runtime to itself, as the real driver does.
    linkopts = [
        "-Wl,-soname," + name,
        "-Wl,--exclude-libs,ALL",
        "-Wl,-Bsymbolic",
        "-pthread",
    ],
    linkshared = True,
    deps = deps + ["@cuda//:driver_header"],
) for name, (srcs, deps) in VENDORS.items()]

cc_library(
    name = "header",
    hdrs = ["stand_in.h"],
    deps = ["@cuda//:driver_header"],
)

[cc_library(
    name = name,
    srcs = [library],
    deps = [":header"],
) for name, library in {
    "cuda": ":libcuda.so.1",
    "hip": ":libamdhip64.so.6",
}.items()]
