"""`ingot pack` must write the very file that compiling the new checkpoint would."""

import json
import shutil

import pytest
import torch
from harness import Bundle, export, ingot
from safetensors.torch import save_file
from torch import nn


class Net(nn.Module):
    """Has every kind of stored tensor, and every kind of transform."""

    def __init__(self, seed):
        super().__init__()
        torch.manual_seed(seed)
        self.table = nn.Embedding(24, 12)
        self.q, self.k = nn.Linear(12, 12), nn.Linear(12, 12)
        self.conv = nn.Conv1d(12, 12, 3, padding=1)
        self.norm = nn.BatchNorm1d(12)
        self.head = nn.Linear(12, 24, bias=False)
        self.head.weight = self.table.weight
        self.gain = nn.Parameter(torch.randn(12))
        self.unused = nn.Linear(2, 2)
        self.lifted = torch.linspace(1, 2, 12)
        self.register_buffer("angles", torch.linspace(0, 3, 12), persistent=False)
        self.register_buffer("average", torch.randn(12))
        self.register_buffer("calls", torch.zeros(1))
        self.norm.running_var.uniform_(1, 2)
        self.norm.num_batches_tracked += seed

    def forward(self, tokens):
        x = self.table(tokens)
        x = self.q(x) * self.k(x)
        x = self.norm(self.conv(x.transpose(1, 2))).transpose(1, 2)
        steps = torch.arange(12)
        gain = self.gain.roll(5).flip(0).masked_fill(steps % 5 == 0, -torch.inf).exp() + torch.linspace(-1, 1, 12)
        self.average.mul_(0.5)
        self.calls.add_(1)
        return self.head(x * gain * self.lifted + self.angles.cos() * self.gain + self.average + self.calls)


class Wrapper(nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, tokens):
        return self.model(tokens)


def compiled(folder, model, *flags):
    folder.mkdir(exist_ok=True)
    export(folder / "net.pt2", model, (torch.zeros(2, 5, dtype=torch.int64),))
    ingot("compile", folder / "net.pt2", "-o", folder / "net", "--target", "host", "--no-build", *flags)
    return folder / "net"


class Packer:
    def __init__(self, folder, wrap=lambda model: model, *flags):
        self.folder = folder
        self.bundle = compiled(folder / "old", wrap(Net(1)), *flags)
        self.expected = (compiled(folder / "new", wrap(Net(2)), *flags) / "weights.safetensors").read_bytes()
        self.output = folder / "packed.safetensors"
        assert self.expected != (self.bundle / "weights.safetensors").read_bytes()

    def __call__(self, *shards, flags=(), status=0, bundle=None):
        files = [self.folder / f"shard{i}.safetensors" for i in range(len(shards))]
        for file, shard in zip(files, shards, strict=True):
            save_file({name: tensor.clone() for name, tensor in shard.items()}, file)
        self.output.unlink(missing_ok=True)
        done = ingot("pack", bundle or self.bundle, *files, "-o", self.output, *flags, status=status)
        assert self.output.read_bytes() == self.expected if status == 0 else not self.output.exists()
        return done.stderr


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    return Packer(tmp_path_factory.mktemp("pack"))


def checkpoint(prefix="", seed=2, without=()):
    return {prefix + name: tensor for name, tensor in Net(seed).state_dict().items() if name not in without}


def test_a_state_dict(pack):
    assert pack(checkpoint()) == ""


@pytest.mark.parametrize("omitted", ["head.weight", "table.weight", "unused.weight", "calls"])
def test_tied_and_unused_tensors_may_be_omitted(pack, omitted):
    assert pack(checkpoint(without=[omitted])) == ""


def test_shards_and_wider_types(pack):
    items = [(name, tensor.double() if tensor.is_floating_point() else tensor) for name, tensor in checkpoint().items()]
    pack(dict(items[::2]), dict(items[1::2]))
    assert "more than one" in pack(dict(items), dict(items[:1]), status=1)


def test_a_prefix_in_the_checkpoint(pack):
    pack(checkpoint("module._orig_mod."))
    both = checkpoint("ema.") | checkpoint("model.", seed=3)
    assert "under 'ema.' and 'model.'; choose with --prefix" in pack(both, status=1)
    pack(both, flags=["--prefix", "ema."])


def test_a_prefix_in_the_model_and_narrowed_weights(tmp_path):
    pack = Packer(tmp_path, Wrapper, "--dtype", "f16")
    for prefix in ("", "model.", "bert."):
        assert pack(checkpoint(prefix)) == ""


def test_tensors_that_the_model_lacks_are_reported(pack):
    assert "no use for the checkpoint's 'v.weight'" in pack(checkpoint() | {"v.weight": torch.ones(2)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q.weight": torch.ones(12, 13)}, "'q.weight' is f32[12, 13], and the model needs f32[12, 12]"),
        ({"q.bias": torch.ones(12, dtype=torch.int64)}, "'q.bias' is i64[12]"),
        ({"head.weight": torch.ones(24, 12)}, "were one tied tensor"),
        ({"calls": torch.ones(1)}, "'calls' differs from the exported value"),
    ],
)
def test_what_does_not_fit_is_refused(pack, change, message):
    assert message in pack(checkpoint() | change, status=1)


@pytest.mark.parametrize("omitted", ["k.bias", "norm.running_var", "average"])
def test_a_missing_tensor_never_falls_back_on_the_old_one(pack, omitted):
    assert f"lacks '{omitted}'" in pack(checkpoint("module.", without=[omitted]), status=1)


def test_a_damaged_bundle_is_refused(pack, tmp_path):
    bundle = shutil.copytree(pack.bundle, tmp_path / "bundle")
    transforms = json.loads((bundle / "pack/transforms.json").read_text())
    next(node for node in transforms["nodes"] if node["op"] == "stored")["shape"].append(3)
    (bundle / "pack/transforms.json").write_text(json.dumps(transforms))
    assert "transforms.json is damaged" in pack(checkpoint(), status=1, bundle=bundle)


def test_weights_of_the_same_shapes_but_another_meaning_are_refused(tmp_path):
    class Scale(nn.Module):
        def __init__(self, transform):
            super().__init__()
            self.weight, self.transform = nn.Parameter(torch.rand(4)), transform

        def forward(self, x):
            return x * self.transform(self.weight)

    x = torch.ones(4)
    served = Bundle(tmp_path / "served", Scale(torch.exp), [x])
    other = Bundle(tmp_path / "other", Scale(torch.sqrt), [x], "--no-build")
    shutil.copy(other.path / "weights.safetensors", served.path)
    assert "belongs to another model" in served.error(x)
