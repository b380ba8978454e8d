"""Branches, loops, sizes from data, and the operators of whole pipelines, against PyTorch."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed  # Registers PT2E's operators.
import torchvision.ops as vision
from harness import Bundle, assert_close, export, ingot
from torch import fft, linalg, nn, randn
from torch._higher_order_ops import associative_scan, scan, while_loop
from torch._higher_order_ops import map as map_rows
from torch.export._patches import register_gru_while_loop_decomposition, register_lstm_while_loop_decomposition
from torch.utils._pytree import tree_leaves

ANY = torch.export.Dim.DYNAMIC
recent_export = pytest.mark.skipif(
    torch.__version__ < "2.12", reason="PyTorch 2.11 cannot save this, or records it wrongly"
)
quantized = torch.ops.quantized_decomposed


def check(folder, target, model, *runs, flags=(), tolerance=2e-5, **options):
    """Exports on the first inputs, and compares on them all."""
    bundle = Bundle(folder, model, [x.clone() for x in runs[0]], *flags, target=target, **options)
    for inputs in runs:
        got = bundle(*inputs)
        with torch.no_grad():
            expected = tree_leaves(model(*inputs))
        assert len(got) == len(expected)
        for i, wanted in enumerate(map(torch.as_tensor, expected)):
            own = got[f"output_{i}"]
            assert own.dtype == wanted.dtype and own.shape == wanted.shape, f"output {i}"
            if wanted.is_floating_point() and wanted.isfinite().all():
                assert_close(own, wanted, tolerance, f"output {i}")
            else:
                torch.testing.assert_close(own, wanted, equal_nan=True, msg=f"output {i}")
    return bundle


def rows(*counts, width=6):
    return [(randn(count, width),) for count in counts]


def halve_until_small(x):
    def step(count, y):
        return count + 1, torch.cond(count % 2 == 0, lambda z: z / 2, lambda z: z.tanh() * z / 3, (y,))

    return while_loop(lambda _, y: y.abs().max() > 0.5, step, (torch.tensor(0), x))


def loop_in_a_loop(x):
    def inner(_, y):
        return scan(lambda total, row: (total * 0.5 + row, total - row), y[0] * 0, y)[1]

    return while_loop(lambda i, _: i < x[0, 0].abs() * 3, lambda i, y: (i + 1, inner(i, y)), (torch.tensor(0), x))


def fill_rows(x):
    def step(i, y):
        return i + 1, y.index_copy(0, i[None], y.index_select(0, i[None] - 1) * 0.5 + 1)

    return while_loop(lambda i, y: i < y.shape[0], step, (torch.tensor(1), x))[1]


def two_carries(x):
    return scan(lambda c, row: ((c[1].clone(), c[0] + row), c[0] * row), (x[0] * 2, x[1] * 3), x, reverse=True)


CONTROL = {
    "cond": lambda x: torch.cond(x.sum() > 0, lambda y: (y.sin(), y @ y.t()), lambda y: (y.cos(), -y @ y.t()), (x,)),
    "cond_on_a_size": lambda x: torch.cond(x.shape[0] > 4, lambda y: y.flatten() * 2, lambda y: y[0].clone(), (x,)),
    "cond_around_a_mask": lambda x: torch.cond(x[0, 0] > 0, lambda y: y[y > 0], lambda y: y[y < -1] * 2, (x,)),
    "cond_in_a_loop": halve_until_small,
    "loop_in_a_loop": loop_in_a_loop,
    "loop_that_writes": fill_rows,
    "scan": two_carries,
    "map": lambda x: map_rows(lambda row, y: (row * y).softmax(0), x, x.sum(0)),
}


@pytest.mark.parametrize("name", CONTROL)
def test_control_flow(tmp_path, target, name):
    runs = [*rows(5, 2, 9), (-randn(3, 6).abs() / 9,), (randn(7, 6).abs() * 2,)]
    check(
        tmp_path,
        target,
        CONTROL[name],
        *runs,
        dynamic_shapes=[{0: torch.export.Dim("n", min=2, max=64)} if name != "cond_on_a_size" else {0: ANY}],
    )


@recent_export
def test_vmap(tmp_path, target):
    def model(x, weight):
        return torch.vmap(torch.vmap(lambda a, b: (a @ b).softmax(0) * a.sum()))(x, weight)

    check(tmp_path, target, model, (randn(3, 4, 5), randn(3, 4, 5, 2)))


@recent_export
def test_an_associative_scan(tmp_path, target):
    def model(a, b):
        return associative_scan(lambda p, q: (p[0] * q[0], p[1] * q[0] + q[1]), (a, b), 1, combine_mode="generic")

    check(tmp_path, target, model, (randn(3, 11), randn(3, 11)))


@pytest.mark.gpu
def test_a_pointwise_associative_scan(tmp_path):
    x = randn(37, 5)
    bundle = Bundle(tmp_path, lambda y: associative_scan(lambda a, b: a + b, y, 0), [x.cuda()], target="cuda:sm_90a")
    assert_close(bundle(x)["output_0"], x.cumsum(0), 1e-5)


def replaced_by_mask(x):
    y = x.clone()
    y[x[:, 0] > 0] = x[x[:, 0] > 0].softmax(0)
    return y


def window_at(x):
    start = (x[0] > 0).sum().item()
    return x.flatten().narrow(0, start, 3), x.flatten()[start:].sum(), x[:, :start], x.roll(start, 1)


def split_by_counts(x):
    count = (x[:, 0] > 0).sum()
    return [part.sum(0) for part in x.split(torch.stack([count, x.shape[0] - count]).tolist())]


def statistics_of_kept(x):
    kept = x[x[:, 1] > 0]
    return (
        kept.mean(0),
        kept.T @ kept,
        kept.T,
        torch.cat([kept, x, kept]),
        kept.flip(0),
        kept.cumsum(0),
        kept.sort(0)[0],
    )


COUNTED = {
    "nonzero": lambda x: (torch.nonzero(x > 0), *torch.where(x > 1), x.masked_select(x[0] > 0)),
    "columns": lambda x: x[:, x[0] > 0] @ x[x[:, 0] > 0][:, x[0] > 0].T,
    "twice": lambda x: (lambda y: y[y > 0.5] / y.shape[0])(x[x > 0]),
    "statistics": statistics_of_kept,
    "round_trip": replaced_by_mask,
    "unique": lambda x: torch.unique((x * 2).long(), return_inverse=True, return_counts=True),
    "unique_rows": lambda x: torch.unique((x[:, :2] > 0).int(), dim=0, return_inverse=True, return_counts=True),
    "consecutive": lambda x: torch.unique_consecutive((x > 0).long().flatten(), return_counts=True),
    "bincount": lambda x: torch.bincount((x.abs() * 3).long().flatten()),
    "weighted_bincount": lambda x: torch.bincount(x.argmax(1), x[:, 0], 2),
    "repeat": lambda x: x.repeat_interleave((x[:, 0] * 3).long().clamp(min=0), 0),
    "item": window_at,
    "split": split_by_counts,
    "float_item": lambda x: x * (1 / (x.abs().max().item() + 1) ** 2),
    "scatter": lambda x: torch.zeros_like(x).masked_scatter(x > 0, x[x > 0].flip(0)),
    "attention": lambda x: nn.functional.scaled_dot_product_attention(
        x[None, None], *[torch.cat([x[:1], x[x[:, 0] > 0]])[None, None]] * 2
    ),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[recent_export] * (name in ("weighted_bincount", "float_item"))) for name in COUNTED],
)
def test_sizes_from_data(tmp_path, target, name):
    runs = [*rows(5, 2, 70), (-randn(3, 6).abs(),), (randn(4, 6).abs(),)]
    check(tmp_path, target, COUNTED[name], *runs, dynamic_shapes=[{0: ANY}])


def test_a_count_past_its_bound_is_reported_with_advice_that_works(tmp_path, target):
    bundle = Bundle(tmp_path, lambda n: torch.arange(n.item()), [torch.tensor(3)], "--size", "u0=0:10", target=target)
    assert bundle(torch.tensor(10))["output_0"].tolist() == list(range(10))
    assert "--size u0=0:N" in bundle.error(torch.tensor(11))
    ingot("compile", bundle.model_file, "-o", bundle.path, "--target", target, "--size", "u0=0:11")
    assert len(bundle(torch.tensor(11))["output_0"]) == 11


def test_an_index_from_item_is_checked(tmp_path, target):
    x = randn(4, 3)
    bundle = check(tmp_path, target, lambda y, i: y[i.item()] * 2, (x, torch.tensor(1)), (x, torch.tensor(-4)))
    assert bundle.error(x, torch.tensor(4))


RECURRENT = {
    "lstm": lambda: nn.LSTM(6, 32, 2, bidirectional=True),
    "lstm_wide": lambda: nn.LSTM(6, 128, bias=False),
    "lstm_projected": lambda: nn.LSTM(6, 10, 2, bidirectional=True, proj_size=4),
    "gru": lambda: nn.GRU(6, 64, 2, bidirectional=True),
    "rnn": lambda: nn.RNN(6, 7, 2, nonlinearity="relu"),
}


@pytest.mark.parametrize("dtype", [None, "f16"])
@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layers(tmp_path, target, name, dtype):
    varying = {"lstm": [0, 1], "gru": [0]}.get(name, [1])
    runs = [
        (randn(length if 0 in varying else 4, batch if 1 in varying else 3, 6),)
        for length, batch in [(4, 3), (1, 1), (9, 19)]
    ]
    options = {"flags": ["--dtype", dtype], "tolerance": 4e-3} if dtype else {}
    # PyTorch lets the length vary only with these, and ignores them once it has traced the layer without.
    for operator in torch.ops.aten.lstm.input, torch.ops.aten.gru.input:
        operator._dispatch_cache.clear()
    with register_lstm_while_loop_decomposition() if name == "lstm" else register_gru_while_loop_decomposition():
        check(tmp_path, target, RECURRENT[name](), *runs, dynamic_shapes=[dict.fromkeys(varying, ANY)], **options)


@pytest.mark.parametrize("cell", [nn.GRUCell, nn.RNNCell])
def test_recurrent_cells(tmp_path, target, cell):
    check(tmp_path, target, cell(6, 5), (randn(3, 6), randn(3, 5)))


def test_equal_steps_of_an_unrolled_loop_share_a_kernel(tmp_path):
    def kernels(steps):
        def model(x, weight):
            state = x[:, 0]
            for step in range(steps):
                state = torch.tanh(nn.functional.linear(state, weight) + x[:, step])
            return state

        bundle = check(tmp_path / str(steps), "host", model, (randn(2, 20, 8), randn(8, 8) / 3))
        return bundle.inspect().partition("kernels\n")[2].count(" x")

    assert 0 < kernels(20) == kernels(5)


def as_real(*values):
    return [torch.view_as_real(z.resolve_conj()) if z.is_complex() else z for z in values]


@pytest.mark.parametrize("length", [1, 7, 400, 521, 1030, 2048])
def test_fourier_transforms_of_any_length(tmp_path, target, length):
    def model(x):
        z = torch.complex(x, x.flip(1))
        return as_real(fft.rfft(x), fft.ifft(z, norm="ortho"), fft.irfft(z, length), fft.fft2(x))

    check(tmp_path, target, model, (randn(3, length),))


def test_a_fourier_transform_of_a_length_that_varies(tmp_path, target):
    runs = [(randn(2, length),) for length in (8, 3, 601)]
    check(tmp_path, target, lambda x: as_real(fft.fft(x), fft.rfft(x)), *runs, dynamic_shapes=[{1: ANY}])


def test_stft_and_back(tmp_path, target):
    def model(x, window):
        spectra = torch.stft(x, 32, 10, 24, window, normalized=True, return_complex=True)
        return as_real(
            spectra, torch.istft(spectra * torch.exp(0.3j * spectra.abs()), 32, 10, 24, window, normalized=True)
        )

    check(tmp_path, target, model, (randn(2, 203), torch.hamming_window(24)))


class Spectral(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(randn(3, 3, 4, dtype=torch.cfloat))
        self.mix = nn.Linear(4, 2, dtype=torch.cfloat)

    def forward(self, x):
        z = fft.rfft(x)
        out = torch.zeros_like(z)
        out[..., :4] = torch.einsum("bim,iom->bom", z[..., :4], self.weight)
        out.imag.mul_(2)
        w = z[..., 1:5] / 4
        functions = w.sqrt(), w.log(), w**1.5, w.tanh(), w.sin(), w.sgn(), 1 / w, w.angle(), w.mH @ w, self.mix(w)
        moved = (
            torch.cat([w, x[..., :4]], 1).sum(0),
            torch.where(w.real > 0, w, 2 - 1j),
            torch.polar(x.abs(), x),
            fft.fftshift(w),
        )
        return as_real(fft.irfft(out), *functions, *moved, w.conj() + 1, linalg.vector_norm(w))


@pytest.mark.parametrize("decompose", [False, True])
def test_complex_values(tmp_path, target, decompose):
    check(tmp_path, target, Spectral(), (randn(2, 3, 16),), decompose=decompose)


@pytest.mark.parametrize("size", [3, 40])
def test_solvers(tmp_path, target, size):
    def model(a, b):
        factor = linalg.cholesky(a @ a.mT + torch.eye(size))
        return linalg.inv(a), linalg.solve(a, b), factor, torch.cholesky_solve(b, factor), *linalg.slogdet(a)

    inputs = randn(5, size, size, dtype=torch.float64), randn(5, size, 2, dtype=torch.float64)
    bundle = check(tmp_path, target, model, inputs, tolerance=1e-9)
    assert "singular" in bundle.error(inputs[0] * 0, inputs[1])


def boxes(count):
    corners = torch.rand(count, 2) * 50
    return torch.cat([corners, corners + 2 + torch.rand(count, 2) * 20], 1)


def test_nms(tmp_path, target):
    def model(all_boxes, scores):
        return vision.nms(all_boxes, scores, 0.3), vision.nms(all_boxes[scores > 0], scores[scores > 0], 0.5)

    runs = [(boxes(count), randn(count)) for count in (9, 1, 64, 333)] + [(boxes(4), -torch.rand(4))]
    check(tmp_path, target, model, *runs, dynamic_shapes=[{0: ANY}, {0: ANY}])


def test_regions_and_deformed_convolutions(tmp_path, target):
    def model(x, regions, offsets, mask, weight):
        pooled = (
            vision.roi_align(x, regions, (2, 3), 0.2),
            vision.roi_align(x, regions[regions[:, 1] > 20], 2, 0.2, 2, True),
        )
        return *pooled, vision.deform_conv2d(x, offsets, weight, None, (2, 1), (1, 0), (1, 2), mask)

    regions = torch.cat([torch.randint(2, (7, 1)), boxes(7)], 1)
    check(
        tmp_path,
        target,
        model,
        (randn(2, 8, 9, 10), regions, randn(2, 24, 5, 8) * 2, torch.rand(2, 12, 5, 8), randn(6, 4, 3, 2)),
    )


def test_random_numbers_have_their_distributions_and_differ(tmp_path, target):
    def model(weights):
        count = 20_000
        many, chance = weights.expand(count, -1), weights.new_full((count,), 0.2)
        draws = torch.rand(count), randn(count), randn(count), torch.bernoulli(chance), torch.randint(3, 9, (count,))
        return (
            *draws,
            torch.multinomial(weights, count, True),
            torch.multinomial(many, 1),
            torch.multinomial(many, 2),
            torch.randperm(50),
        )

    weights = torch.tensor([1.0, 0, 3, 4])
    bundle = Bundle(tmp_path, model, [weights], target=target)
    got = bundle(weights)
    uniform, normal, other, coins, integers, *choices, order = (got[f"output_{i}"] for i in range(9))
    assert (
        uniform.min() >= 0
        and uniform.max() < 1
        and (uniform.sort()[0] - torch.linspace(0, 1, 20_000)).abs().max() < 0.015
    )
    assert (torch.special.ndtr(normal).sort()[0] - torch.linspace(0, 1, 20_000)).abs().max() < 0.015
    assert (normal * other).mean().abs() < 0.03 and abs(coins.mean() - 0.2) < 0.012
    assert (
        integers.unique().tolist() == list(range(3, 9)) and sorted(order.tolist()) == list(range(50)) != order.tolist()
    )
    for chosen in choices:
        shares = chosen.reshape(20_000, -1)[:, 0].bincount(minlength=4) / 20_000
        assert (shares - weights / 8).abs().max() < 0.015 and shares[1] == 0
    assert (choices[2][:, 0] != choices[2][:, 1]).all()
    assert "multinomial" in bundle.error(weights * 0)


def test_each_turn_of_a_loop_draws_afresh(tmp_path, target):
    x = torch.zeros(6, 4)
    drawn = Bundle(tmp_path, lambda y: map_rows(lambda row: row + torch.rand_like(row), y), [x], target=target)(x)
    assert len(drawn["output_0"].unique()) == 24


def test_bits_and_small_types(tmp_path, target):
    def model(x):
        views = [x.view(dtype) for dtype in (torch.uint8, torch.int16, torch.int64)]
        small = [(x * 90).to(dtype).float() for dtype in (torch.float8_e4m3fn, torch.float8_e5m2)]
        return (
            *views,
            views[0].view(torch.float32),
            *small,
            x.half().view(torch.uint16).float(),
        )

    check(tmp_path, target, model, (randn(5, 8),), tolerance=0)


@recent_export
def test_wide_unsigned_types(tmp_path, target):
    check(
        tmp_path,
        target,
        lambda x: (x.view(torch.uint32).long(), x.view(torch.uint64).double()),
        (randn(5, 8),),
        tolerance=0,
    )


def test_quantising_operators(tmp_path, target):
    def model(x, scales, zeros):
        limits = -128, 127, torch.int8
        scale, zero = quantized.choose_qparams.tensor(x, -128, 127, 1e-7, torch.int8)
        by_tensor = quantized.quantize_per_tensor.tensor(x, scale, zero, *limits)
        by_row = quantized.quantize_per_channel(x, scales[:, 0], zeros[:, 0], 0, *limits)
        by_group = quantized.quantize_per_channel_group(x, scales, zeros, *limits, 4)
        return (
            by_tensor,
            by_row,
            quantized.dequantize_per_channel_group(by_group, scales, zeros, *limits, 4, torch.float32),
        )

    check(tmp_path, target, model, (randn(5, 8), torch.rand(5, 2) / 9 + 0.01, torch.randint(-5, 5, (5, 2))))


class Overlapping(nn.Module):
    def __init__(self):
        super().__init__()
        memory = randn(12)
        self.early, self.late = nn.Buffer(memory[:8].view(2, 4)), nn.Buffer(memory[4::2])

    def forward(self, x):
        self.early.add_(x)
        return self.late.mul_(2) + self.early[1]


def test_buffers_that_overlap(tmp_path, target):
    check(tmp_path, target, Overlapping(), (randn(4),))


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        (fft.fft, "view_as_real"),
        (lambda x: fft.fft(x).cumprod(0).real, "real and imaginary parts"),
        (lambda x: torch.vmap(lambda y: y + torch.rand(()), randomness="different")(x), "draw them outside"),
        (lambda x: linalg.svdvals(x), "factorisation"),
    ],
)
def test_what_is_left_is_refused_with_advice(tmp_path, model, advice):
    export(tmp_path / "model.pt2", model, [randn(3, 3)])
    assert advice in ingot("inspect", tmp_path / "model.pt2", "--target", "host", status=1).stderr
