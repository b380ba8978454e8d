exports_files(["embed.sh"])

# GCC looks for a precompiled header beside the plain one, and reads the plain one wherever its flags differ.
genrule(
    name = "copy_common_headers",
    srcs = ["common_headers.h"],
    outs = ["precompiled.h"],
    cmd = "cp $< $@",
)

genrule(
    name = "precompile",
    srcs = [
        "precompiled.h",
        "@deps//:fmt_files",
    ],
    outs = ["precompiled.h.gch"],
    cmd = "$(CC) -x c++-header -std=c++20 -O1 -fPIC -fstack-protector -fno-omit-frame-pointer -U_FORTIFY_SOURCE " +
          "-isystem external/deps/include $(location precompiled.h) -o $@",
    toolchains = ["@bazel_tools//tools/cpp:current_cc_toolchain"],
)

config_setting(
    name = "with_gcc",
    flag_values = {"@bazel_tools//tools/cpp:compiler": "gcc"},
)

# .bazelrc includes it in each file of the generator.
cc_library(
    name = "precompiled",
    hdrs = ["precompiled.h"],
    textual_hdrs = select({
        ":with_gcc": ["precompiled.h.gch"],
        "//conditions:default": [],
    }),
    visibility = ["//codegen/support:__pkg__"],
    deps = ["@deps//:fmt_headers"],
)
