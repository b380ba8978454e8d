"""Compiles one Triton function for a named GPU, which need not be present.

Usage: python compile_triton.py FOLDER. It reads FOLDER/request.json, and leaves the binary, the IR and the metadata in
FOLDER/entry, as an entry of Triton's cache has them.
"""

import contextlib
import dataclasses
import difflib
import importlib
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any


class Refusal(Exception):
    """Something that the plan's author can put right."""


def likely(word: str, choices: list[str]) -> str:
    close = difflib.get_close_matches(word, choices, 1)
    return f"; did you mean '{close[0]}'?" if close else f"; the choices are {', '.join(choices)}"


def load_module(request: dict[str, Any]) -> Any:
    if "module" in request:
        return importlib.import_module(request["module"])
    path = Path(request["file"]).resolve()
    sys.path.insert(0, str(path.parent))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def find_function(module: Any, name: str) -> Any:
    from triton.runtime.jit import JITFunction, KernelInterface

    kernels = {key: value for key, value in vars(module).items() if isinstance(value, KernelInterface)}
    if name not in kernels:
        raise Refusal(f"{module.__name__} has no Triton kernel '{name}'{likely(name, list(kernels))}")
    function = kernels[name]
    # The plan fixes what an autotuner or a heuristic would choose.
    while not isinstance(function, JITFunction):
        function = function.fn
    return function


def constant_value(value: Any) -> Any:
    import triton.language as tl

    if not isinstance(value, dict):
        return value
    return float(value["real"]) if "real" in value else tl.dtype(full_type_name(value["dtype"]))


def full_type_name(name: str) -> str:
    prefixes = {"i": "int", "u": "uint"}
    return "int1" if name == "u1" else prefixes.get(name[0], name[0]) + name[1:]


def argument_type(parameter: Any, argument: dict[str, Any]) -> str:
    import triton

    given: str = argument["type"]
    if given.startswith("tensordesc"):
        return "nvTmaDesc" if triton.__version__.startswith("3.3.") else given
    return given if given.startswith("*") else getattr(parameter, "annotation_type", "") or given


def make_source(function: Any, request: dict[str, Any]) -> tuple[Any, list[int]]:
    """Returns Triton's description of the kernel, and the positions of the arguments that became constants."""
    from triton.compiler import ASTSource

    constants = {name: constant_value(value) for name, value in request["constants"].items()}
    for name in constants.keys() - set(function.arg_names):
        raise Refusal(f"{function.__name__} has no parameter '{name}'{likely(name, function.arg_names)}")
    for parameter in function.params:
        if parameter.is_constexpr and parameter.name not in constants:
            if not parameter.has_default:
                raise Refusal(f"{function.__name__} needs a value for '{parameter.name}' in the kernel's `constants`")
            constants[parameter.name] = parameter.default
    passed = [parameter for parameter in function.params if parameter.name not in constants]
    if len(passed) != len(request["arguments"]):
        names = ", ".join(parameter.name for parameter in passed)
        count = len(request["arguments"])
        raise Refusal(f"{function.__name__}({names}) takes {len(passed)} arguments, but the plan gives {count}")

    signature = dict.fromkeys(function.arg_names, "constexpr")
    attributes = {}
    dropped = []
    for position, (parameter, argument) in enumerate(zip(passed, request["arguments"])):  # noqa: B905
        may_specialize = not parameter.do_not_specialize
        if argument["type"] == "none" or (may_specialize and argument.get("one")):
            constants[parameter.name] = None if argument["type"] == "none" else 1
            dropped.append(position)
            continue
        kind = signature[parameter.name] = argument_type(parameter, argument)
        may_align = may_specialize and not parameter.do_not_specialize_on_alignment and kind[0] in "*iu"
        if may_align and argument.get("aligned"):
            attributes[(parameter.num,)] = [["tt.divisibility", 16]]
    return ASTSource(function, signature, constants, attributes), dropped


def option_names(classes: list[str]) -> list[str]:
    names: set[str] = set()
    for module_name, _, options in (path.rpartition(".") for path in classes):
        # Some builds of Triton have one backend.
        with contextlib.suppress(ImportError):
            module = importlib.import_module(f"triton.backends.{module_name}")
            names.update(field.name for field in dataclasses.fields(getattr(module, options)))
    return sorted(names)


def compile_request(request: dict[str, Any], entry: Path) -> None:
    import triton
    from triton.backends.compiler import GPUTarget

    target = GPUTarget(request["backend"], request["architecture"], request["warp_size"])
    options = {name: constant_value(value) for name, value in request["options"].items()}
    # A backend passes over the other vendor's options, so one plan serves both.
    known = option_names(request["option_classes"])
    for name in options.keys() - set(known):
        raise Refusal(f"Triton has no option '{name}'{likely(name, known)}")
    source, dropped = make_source(find_function(load_module(request), request["function"]), request)
    kernel = triton.compile(source, target=target, options=options)
    entry.mkdir()
    kind = request["extension"].removeprefix(".")
    (entry / f"kernel.{kind}").write_bytes(kernel.asm[kind])
    (entry / "kernel.ttir").write_text(kernel.asm["ttir"])
    metadata = {**kernel.metadata._asdict(), "dropped_arguments": dropped}
    (entry / "kernel.json").write_text(json.dumps(metadata, default=str))


def main() -> None:
    folder = Path(sys.argv[1])
    sys.dont_write_bytecode = True
    # Line tables hold absolute paths, which would make the bundle depend on where it was compiled.
    os.environ.setdefault("TRITON_DISABLE_LINE_INFO", "1")
    try:
        compile_request(json.loads((folder / "request.json").read_text()), folder / "entry")
    except Refusal as refusal:
        sys.exit(str(refusal))
    except ImportError as error:
        sys.exit(f"{sys.executable} cannot import what the kernel needs ({error}); install it, or set INGOT_PYTHON")
    except Exception as error:
        causes = [error, error.__cause__] if error.__cause__ else [error]
        sys.exit("Triton could not compile it:\n" + "\n".join(f"{type(cause).__name__}: {cause}" for cause in causes))


if __name__ == "__main__":
    main()
