"""Compiles a model as part of a Bazel build."""

_COMPILE = """
set -eu
weights=$1 bundle=$2
shift 2
export INGOT_CACHE_DIR=$(mktemp -d)
trap 'rm -rf "$INGOT_CACHE_DIR"' EXIT
"$@" -o "$bundle" --no-build >/dev/null
mv "$bundle/weights.safetensors" "$weights"
"""

def _ingot_bundle(ctx):
    # Which kernels a model has is known only once it is compiled, so the bundle is one folder, with two files that
    # lead into it.
    name = ctx.attr.library
    bundle = ctx.actions.declare_directory(ctx.label.name)
    ctx.actions.write(ctx.outputs.header, '#include "%s/%s.h"\n' % (bundle.basename, name))
    ctx.actions.write(
        ctx.outputs.source,
        '#define INGOT_BUNDLE_DIR "%s/"\n#include "%s/%s.cpp"\n' % (bundle.path, bundle.basename, name),
    )

    arguments = ctx.actions.args()
    arguments.add_all([ctx.outputs.weights, bundle.path, ctx.file._tool, "compile", "--name", name])
    arguments.add_all([prefix + file.path for prefix, file in zip(ctx.attr.prefixes, ctx.files.models)])
    arguments.add_all(ctx.attr.targets, before_each = "--target")
    arguments.add_all(ctx.files.kernels, before_each = "--kernels")
    arguments.add_all(ctx.files.tuning, before_each = "--tuning")
    arguments.add_all(ctx.attr.flags)
    ctx.actions.run_shell(
        command = _COMPILE,
        arguments = [arguments],
        inputs = ctx.files.models + ctx.files.kernels + ctx.files.tuning + ctx.files.srcs,
        tools = ctx.files._tool_files,
        outputs = [bundle, ctx.outputs.weights],
        mnemonic = "IngotCompile",
        progress_message = "Compiling the model %{input}",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([bundle]))]

_bundle = rule(
    implementation = _ingot_bundle,
    attrs = {
        "flags": attr.string_list(),
        "header": attr.output(),
        "kernels": attr.label_list(allow_files = [".toml"]),
        "library": attr.string(),
        "models": attr.label_list(allow_files = [".onnx", ".pt2", ".toml"]),
        "prefixes": attr.string_list(),
        "source": attr.output(),
        "srcs": attr.label_list(allow_files = True),
        "targets": attr.string_list(allow_empty = False),
        "tuning": attr.label(allow_single_file = True),
        "weights": attr.output(),
        "_tool": attr.label(default = Label("//:bin/ingot"), allow_single_file = True),
        "_tool_files": attr.label(default = Label("//:tool_files")),
    },
)

def ingot_library(name, model, targets = ["cuda:sm_90a"], dtype = None, kernels = [], srcs = [], tuning = None, keep_f32 = [], sizes = {}, quantize = None, no_quantize = [], **kwargs):
    """A cc_library with the header NAME.h, and with NAME.safetensors among its runfiles.

    Args:
      name: the library; a C identifier.
      model: a .pt2, an .onnx or a plan, or a dict that names one for each entry.
      targets: what to compile for. Unlike the command's default, this never depends on the machine that builds.
      dtype: "f16" or "bf16", to run a float32 model in that type.
      kernels: plans that implement custom operators.
      srcs: the sources, headers and binaries that the plans name, and an .onnx's external data.
      tuning: a file that `ingot tune` wrote.
      keep_f32: globs of the layers that `dtype` leaves alone.
      sizes: a (least, most) pair for each size that depends on data and needs a bound.
      quantize: "int4", "int8" or "fp8", to round the weights of matrix products.
      no_quantize: globs of the layers that `quantize` leaves alone.
      **kwargs: passed to the cc_library.
    """
    bundle = name + "_bundle"
    has_entries = type(model) == "dict"
    bounds = ["--size=%s=%d:%d" % (size, ends[0], ends[1]) for size, ends in sizes.items()]
    rounding = (["--quantize", quantize] if quantize else []) + ["--no-quantize=" + glob for glob in no_quantize]
    _bundle(
        name = bundle,
        library = name,
        models = model.values() if has_entries else [model],
        prefixes = [entry + "=" for entry in model] if has_entries else [""],
        targets = targets,
        flags = (["--dtype", dtype] if dtype else []) + ["--keep-f32=" + glob for glob in keep_f32] + bounds + rounding,
        kernels = kernels,
        srcs = srcs,
        tuning = tuning,
        header = name + ".h",
        source = name + ".cpp",
        weights = name + ".safetensors",
        **{key: kwargs[key] for key in ["tags", "testonly", "visibility"] if key in kwargs}
    )
    native.cc_library(
        name = name,
        srcs = [name + ".cpp"],
        hdrs = [name + ".h"],
        textual_hdrs = [bundle],
        # The assembler reads the kernels, so they are declared as inputs that Bazel never prunes.
        additional_compiler_inputs = [bundle],
        copts = ["-std=c++17", "-O2"] + kwargs.pop("copts", []),
        linkopts = ["-ldl", "-pthread"] + kwargs.pop("linkopts", []),
        data = [name + ".safetensors"] + kwargs.pop("data", []),
        **kwargs
    )
