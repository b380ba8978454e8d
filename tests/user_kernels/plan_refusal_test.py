"""What stops generation, and how plans may be spelt."""

import os

import pytest
from harness import ingot
from plan_harness import HOPPER, KERNELS, line_of, nvcc, refusal, write_plan

PLAN = """# out = a * x
[inputs]
x = "f32[n]"
[scalars]
a = "f32"
[outputs]
out = "f32[n]"
[temporaries]
spare = "f32[n]"
[kernels.scale]
source = "KERNELS"
[[launch]]
kernel = "scale"
grid = ["cdiv(n, 128)"]
block = [128]
args = ["n", "a", "x", "out"]
"""
ARGS = '["n", "a", "x", "out"]'
SOURCE = 'source = "KERNELS"'


def assert_refused(folder, plan, line, message, target="host"):
    error = refusal(folder, plan, target)
    assert f"plan.toml:{line_of(plan, line)}: " in error and message in error, error


@pytest.fixture(scope="module")
def cubin(tmp_path_factory):
    path = tmp_path_factory.mktemp("binaries") / "kernels.cubin"
    nvcc("-cubin", "-arch=sm_90a", KERNELS, "-o", path)
    return path


@pytest.mark.parametrize("kind", ["host source", "source", "binary"])
@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        (ARGS, '["n", "a", "x"]', "args", "takes 4 arguments, but the plan gives 3; there is none for 'float*"),
        (ARGS, '["n", "a", "x", "out", 1]', "args", "takes 4 arguments, but the plan gives 5"),
        ('a = "f32"', 'a = "f64"', "args", "of scale is float, but the plan gives 'a', a number of type f64"),
        ('x = "f32', 'x = "f64', "args", "of scale is const float*, but the plan gives 'x', a tensor of f64"),
        (ARGS, '["n", "a", { value = 0, type = "i32" }, "out"]', "args", "const float*, but the plan gives '0', a"),
        (ARGS, '["x", "a", "x", "out"]', "args", "is int, but the plan gives 'x', a tensor of f32"),
        (ARGS, '[1.5, "a", "x", "out"]', "args", "is int, but the plan gives '1.5', a number of type float"),
        (ARGS, '[4294967296, "a", "x", "out"]', "args", "which does not fit"),
        (ARGS, '["n", "a", "x", "x"]', "args", "that is an input, and the kernel can write through that parameter"),
        ("[128]", "[16, 16]", "block", "the block has 256 threads, but the launch bound of scale is 128"),
        (ARGS, '["n", "a", "spare", "out"]', "args", "reads 'spare' before any launch writes it"),
        (ARGS, '["n", "a", "x", "spare"]', 'out = "', "no launch writes the output 'out'"),
        ("[128]", "[128]\nshared = 300000", "shared", "300000 bytes of dynamic shared memory"),
        ('"cdiv(n, 128)"', "1, 70000", "grid", "70000 blocks on axis 1, expected 0 to 65535"),
    ],
)
def test_a_launch_that_does_not_fit_its_kernel(tmp_path, cubin, kind, old, new, line, message):
    plan = PLAN.replace(old, new).replace(SOURCE, f'binary = "{cubin}"' if kind == "binary" else SOURCE)
    assert_refused(tmp_path, plan, line, message, "host" if kind == "host source" else HOPPER)


def test_a_source_kernels_errors_name_the_parameter(tmp_path):
    assert "parameter 'x' of scale" in refusal(tmp_path, PLAN.replace('x = "f32', 'x = "f16'))


def test_a_struct_of_the_wrong_size(tmp_path, cubin):
    plan = PLAN.replace(SOURCE, SOURCE + '\nentry = "clamp"').replace(ARGS, '[["x", "n", "out"]]')
    assert_refused(tmp_path, plan, "args", "a struct of 3 fields; it has 48 bytes, with the fields [const float* x,")
    nested = plan.replace('"n", "out"]]', '"n", [0, "a", "a"], "out"]]')
    assert_refused(tmp_path, nested, "args", "parameter 'given.range.low' of demo::clamp is double")
    written = plan.replace(SOURCE, f'binary = "{cubin}"\nsignature = "{{const f32*, i32, f32*}}"')
    assert_refused(tmp_path, written, "signature", "of 24 bytes, but it has 48 bytes in the binary", HOPPER)


def test_a_written_signature_is_checked_against_the_binary(tmp_path, cubin):
    def plan(entry, signature):
        return PLAN.replace(SOURCE, f'binary = "{cubin}"\nentry = "{entry}"\n{signature}')

    for entry, signature, line, message in [
        ("accumulate", "", "binary", "must give its `signature`; its parameters have [8, 8, 8, 8] bytes"),
        ("accumulate", 'signature = "i32 n, f32*, f32*, f32*"', "signature", "'n' of accumulate is i32, of 4 bytes"),
        ("accumulate", 'signature = "i64"', "signature", "has 1 parameters, but its binary has 4"),
        ("scale", 'signature = "f32, f32, const f32*, f32*"', "signature", "f32 in the signature, but int in the"),
        ("sclae", "", "entry", "did you mean 'scale'?"),
    ]:
        assert_refused(tmp_path, plan(entry, signature), line, message, HOPPER)


def test_binaries_that_cannot_run(tmp_path, cubin):
    plan = PLAN.replace(SOURCE, f'binary = "{cubin}"')
    assert_refused(tmp_path, plan, "binary", "code for sm_90a, which does not run on cuda:sm_80", "cuda:sm_80")
    assert_refused(tmp_path, plan, "binary", "does not run on cuda:sm_100", "cuda:sm_100")
    assert_refused(tmp_path, plan, "[kernels", "code for an NVIDIA GPU, which host cannot run")
    whole = cubin.read_bytes()
    for length in (10, 100, len(whole) // 2, len(whole) - 1):
        (tmp_path / "cut.cubin").write_bytes(whole[:length])
        assert_refused(tmp_path, PLAN.replace(SOURCE, 'binary = "cut.cubin"'), "binary", "it is cut off", HOPPER)


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ('"x", "out"]', '{ tensor_map = "x", box = [32] }, "out"]', "args", "cuda:sm_80 has no TMA"),
        ("[128]", "[128]\ncluster = 2", "cluster", "cuda:sm_80 has no clusters"),
    ],
)
def test_what_the_target_lacks(tmp_path, old, new, line, message):
    assert_refused(tmp_path, PLAN.replace(old, new), line, message, "cuda:sm_80")


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("grid =", "gird =", "gird", "unknown key 'gird' in 'launch'; did you mean 'grid'?"),
        ("args =", "arguments =", "arguments", "unknown key 'arguments'"),
        ("[inputs]", "[input]", "[input]", "did you mean 'inputs'?"),
        ("source =", "sorce =", "sorce", "did you mean 'source'?"),
        ('kernel = "scale"', 'kernel = "scal"', 'kernel = "', "did you mean 'scale'?"),
        ('x = "f32', 'x = "f23', "f23", "'f23' is not an element type; did you mean 'f32'?"),
        ('"x", "out"]', '"x", "otu"]', "args", "did you mean 'out'?"),
        ("cdiv(n, 128)", "n / 128", "grid", "divide with // or cdiv"),
        ("[128]", '["n"]', "block", "must be known at generation"),
        ("block = [128]", "", "[[launch]]", "needs the key 'block'"),
        ('spare = "f32', 'x = "f16', "f16", "'x' is declared twice"),
        ("[inputs]", "format_version = 2\n[inputs]", "format_version", "this Ingot reads version 1"),
        ('out = "f32[n]"', 'out = "f32[m]"\n[let]\nm = "m + 1"', 'm = "m', "defined in terms of itself"),
        (SOURCE, SOURCE + '\nentry = "reverse"', "entry", "is a template; give its arguments"),
        (SOURCE, 'source = "missing.cu"', "missing", "missing.cu does not exist"),
        ("[128]", "[" * 5000, "block", "not valid TOML"),
        ("[128]", "[128]\n" + "a." * 100000 + "a = 1", "a.a", "at most 256 dots"),
        ("cdiv(n, 128)", "(" * 5000, "grid", "nests more than"),
    ],
    ids=lambda text: text[:20],
)
def test_mistakes_in_the_plan(tmp_path, old, new, line, message):
    plan = PLAN.replace(old, new)
    assert_refused(tmp_path, plan, line, message)


def test_other_spellings_give_the_same_bundle(tmp_path):
    def sources(text, encoding="utf-8"):
        (tmp_path / "plan.toml").write_bytes(text.replace("KERNELS", str(KERNELS)).encode(encoding))
        ingot("compile", tmp_path / "plan.toml", "-o", tmp_path / "out", "--target", "host", "--no-build")
        return {path: path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()}

    clean = sources(PLAN)
    assert sources(PLAN, "utf-8-sig") == clean
    assert sources(PLAN.replace("\n", "\r\n")) == clean
    assert sources(PLAN.replace(" = ", "\t=\t").replace(", ", ",\t").replace("[n]", " [ n\t]")) == clean
    for name in ("float32", "float", "torch.float32", "fp32"):
        assert sources(PLAN.replace("f32", name)) == clean
    assert "1 launches" in ingot("inspect", (tmp_path / "plan.toml").rename(tmp_path / "PLAN.TOML")).stdout
    (tmp_path / "plan.toml").write_bytes(PLAN.encode("utf-16"))
    assert "save it again as UTF-8" in ingot("inspect", tmp_path / "plan.toml", status=1).stderr


def test_a_missing_helper_or_a_broken_source_is_explained(tmp_path):
    error = refusal(tmp_path, PLAN, env={**os.environ, "INGOT_CLANG": str(tmp_path / "absent")})
    assert "needs the program ingot-clang" in error
    (tmp_path / "broken.cu").write_text("\n__global__ void scale(flaot x) {}\n")
    plan = write_plan(tmp_path, PLAN.replace("KERNELS", "broken.cu"))
    assert "broken.cu:2:" in ingot("inspect", plan, "--target", "host", status=1).stderr


@pytest.mark.parametrize("name", ["x", "out", "spare"])
@pytest.mark.parametrize("shape", ["n, 2**44 + 1", "n, 2**30, 2**30, 2**30", "n, 2**61"])
def test_a_tensor_past_the_limit_on_elements_is_refused_by_that_limit(tmp_path, name, shape):
    plan = PLAN.replace(f'\n{name} = "f32[n]"', f'\n{name} = "f32[{shape}]"')
    assert_refused(tmp_path, plan, shape, "past the limit of 2^44")


@pytest.mark.parametrize(
    "huge",
    ["n" + " + n" * 5000 + " +", "?" + "é" * 5000, "n" * 9000, "9" * 9000, "1.5" + " + n" * 5000, "f" * 9000 + "(n)"],
    ids=range(6),
)
def test_an_error_quotes_only_the_start_of_a_huge_expression(tmp_path, huge):
    for old, new in [
        ("cdiv(n, 128)", huge),
        ("[128]", f'["{huge}"]'),
        ('["n", "a", "x"', f'["n", "a", "{huge}"'),
        ('spare = "f32[n]', f'spare = "f32[{huge}]'),
        ('spare = "f32[n]', f'spare = "{huge}'),
        ("[inputs]", f'when = "0 and {huge}"\n[inputs]'),
    ]:
        error = refusal(tmp_path, PLAN.replace(old, new))
        assert "plan.toml:" in error and len(error) < 1000, (old, error[:300])
