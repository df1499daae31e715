"""torch.compile(backend="isoform") beside eager mode."""

import copy
import re
from pathlib import Path

import isoform
import pytest
import torch
from isoform.torch import graphs
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.filterwarnings("error:isoform leaves")


def compiled(function, dynamic=None, **options):
    return torch.compile(
        function, backend="isoform", fullgraph=True, dynamic=dynamic, options=options or None
    )


def agrees(function, *arguments, **options):
    ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
    got, want = compiled(function, **options)(*ours), function(*theirs)
    assert_close((got, ours), (want, theirs), equal_nan=True, check_stride=True)


def classifier():
    return nn.Sequential(
        nn.Conv2d(1, 4, 3, padding=1),
        nn.BatchNorm2d(4),
        nn.GELU(),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.1),
        nn.Linear(64, 4),
    )


def test_training_follows_eager_mode_and_evaluation_sees_each_step():
    images = torch.randn(64, 1, 8, 8)
    labels = images.reshape(64, 4, 16).sum(-1).argmax(-1)

    def history(model, run):
        torch.manual_seed(1)
        optimizer, losses = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9), []
        for _ in range(200):
            model.train()
            optimizer.zero_grad()
            loss = functional.cross_entropy(run(images), labels)
            loss.backward()
            optimizer.step()
            model.eval()
            with torch.no_grad():
                losses.append([loss.item(), functional.cross_entropy(run(images), labels).item()])
        return torch.tensor(losses)

    ours = classifier()
    theirs = copy.deepcopy(ours)
    got, want = history(ours, compiled(ours)), history(theirs, theirs)
    assert want[-1, 1] < want[0, 1] / 20
    assert_close(got, want, rtol=1e-3, atol=1e-5)


@torch.no_grad()
def test_every_change_to_a_parameter_is_seen():
    model, x = nn.Linear(40, 40), torch.randn(8, 40)
    fast = compiled(model)
    for change in (
        lambda: None,
        lambda: model.load_state_dict(nn.Linear(40, 40).state_dict()),
        lambda: model.weight.data.mul_(2),
        lambda: model.weight.detach().numpy().__setitem__(3, 1),
        lambda: setattr(model.weight, "data", torch.randn(40, 40)),
    ):
        change()
        assert_close(fast(x), model(x))


@torch.no_grad()
def test_each_instance_has_its_own_frozen_weights():
    x = torch.randn(2, 1, 8, 8)
    for model in classifier().eval(), classifier().eval():
        assert_close(compiled(model, freeze=True)(x), model(x))


def test_inputs_are_updated_where_they_lie():
    def step(cache, position, row, total):
        cache.index_copy_(0, position, row)
        total[1:].add_(cache.sum(0)[1:])
        return cache[:2], total * 2

    agrees(step, torch.randn(9, 5), torch.tensor([3]), torch.randn(1, 5), torch.zeros(5))


def test_inputs_may_alias():
    def shift(a, b):
        a.mul_(2)
        return a + b

    ours, theirs = torch.arange(8.0), torch.arange(8.0)
    with pytest.warns(UserWarning, match="as_strided_scatter"):
        assert_close(compiled(shift)(ours[:4], ours[2:6]), shift(theirs[:4], theirs[2:6]))
    assert_close(ours, theirs)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x.transpose(1, 3),
        lambda x: x.contiguous(memory_format=torch.channels_last),
        lambda x: x[:, 1:, ::2],
        lambda x: x[:1].expand(4, -1, -1, -1),
    ],
)
def test_results_have_eager_modes_strides(view):
    def function(x):
        return x.sin() + 1, x.permute(1, 0, 2, 3) * 2

    x = view(torch.randn(2, 3, 4, 5))
    assert_close(compiled(function)(x), function(x), check_stride=True)


def test_promotion_division_and_nan():
    def function(i, j, x):
        whole = i // j, i % j, torch.div(i, j, rounding_mode="trunc"), i / j, i + 0.5, i.byte() * 3
        return *whole, x // 0.3, x.relu(), x.max(), x.argmin(), x.sort().values, x.half() * i

    i, j = torch.tensor([-7, 7, -7, 90]), torch.tensor([2, -2, -2, 7])
    agrees(function, i, j, torch.tensor([1.0, torch.nan, -2.5, 0.0]))


def test_sizes_stay_open():
    model = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    fast, before = compiled(model, dynamic=True), graphs()
    with torch.no_grad():
        for shape in (2, 5), (3, 7), (4, 33):
            x = torch.randn(*shape, 16)
            assert_close(fast(x), model(x))
    assert len([graph for graph in graphs() if graph not in before]) == 1


def test_numbers_that_change_may_be_negative_or_huge():
    def function(x, n, scale):
        return x + n, x * scale, x[: n % 3], x[n:] * 2

    fast, x = compiled(function), torch.arange(6)
    for n in 2, 3, -4, -5, 2**40, 0:
        assert_close(fast(x, n, n / 8), function(x, n, n / 8))


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i],
        lambda x, i: functional.embedding(i, x),
        lambda x, i: x.gather(0, i[None]),
        lambda x, i: x.index_add(0, i, x[:2]),
    ],
)
def test_an_index_out_of_range_raises(function):
    fast, x = compiled(function), torch.randn(4, 3)
    assert_close(fast(x, torch.tensor([0, 3])), function(x, torch.tensor([0, 3])))
    with pytest.raises(IndexError, match="out of range"):
        fast(x, torch.tensor([0, 4]))


def test_autocast_gives_bf16():
    model, x = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 8)), torch.randn(4, 32)
    with torch.autocast("cpu", torch.bfloat16):
        got, want = compiled(model)(x), model(x)
    assert got.dtype == torch.bfloat16
    assert_close(got, want)


def test_random_ops_follow_the_seed():
    def noisy(x):
        return functional.dropout(x, 0.5) + torch.randn_like(x) * torch.rand(())

    fast, x = compiled(noisy), torch.ones(100)
    got = torch.manual_seed(3) and (fast(x), fast(x))
    want = torch.manual_seed(3) and (noisy(x), noisy(x))
    assert_close(got, want)


@torch.no_grad()
def test_threads_follow_pytorchs_and_change_no_bit():
    fast, x = compiled(lambda x: (x @ x).tanh().sum(0)), torch.randn(300, 300)
    alone = fast(x)
    torch.set_num_threads(2)
    assert torch.equal(fast(x), alone)


def test_an_op_that_isoform_lacks_runs_in_pytorch():
    def function(x):
        return torch.linalg.matrix_exp(x @ x.T / 9).tanh() + 1

    with pytest.warns(UserWarning, match="matrix_exp") as warned:
        agrees(function, torch.randn(3, 3))
    assert sum("isoform" in str(each.message) for each in warned) == 1
    assert len(graphs()[-1].reports) == 2
    torch.compiler.reset()
    with pytest.raises(Exception, match="fallback is False(.|\n)*matrix_exp"):
        compiled(function, fallback=False)(torch.randn(3, 3))


@pytest.mark.parametrize("spaced", [torch.linspace, torch.logspace])
def test_spaced_integers_truncate_as_in_eager_mode(spaced):
    with pytest.warns(UserWarning, match=spaced.__name__):
        agrees(lambda x: x + spaced(-2.0, 4.3, 50, dtype=torch.int64), torch.arange(50))
        agrees(lambda x: x + spaced(4.3, -3, 50, dtype=torch.int64), torch.arange(50))


def test_other_devices_are_left_alone():
    on_meta, on_cpu = compiled(lambda a, b: (a + 1, b + 1))(
        torch.ones(3, device="meta"), torch.ones(3)
    )
    assert on_meta.is_meta and on_cpu.tolist() == [2, 2, 2]


def test_an_unknown_option_is_refused():
    with pytest.raises(Exception, match="max_autotune") as raised:
        compiled(torch.sin, max_autotune=True)(torch.ones(2))
    assert isinstance(raised.value.inner_exception, isoform.Error)


def test_explain_names_the_users_line():
    def project(a, b, v):
        return a @ b @ v

    fast = compiled(project)
    fast(torch.eye(200), torch.eye(200), torch.ones(200, 1))
    graph = graphs()[-1]
    assert f"test_backend.py:{project.__code__.co_firstlineno + 1}" in graph.explain()
    assert {step["verdict"] for step in graph.reports[0]["steps"]} == {"proved"}


@pytest.mark.parametrize("page", ["README.md", "docs/guides/pytorch.md"])
def test_the_manual(page, tmp_path):
    text = (Path(__file__).parents[2] / page).read_text()
    script = tmp_path / "page.py"
    script.write_text("".join(re.findall(r"^```python torch\n(.*?)^```", text, re.M | re.S)))
    assert "isoform" in script.read_text()
    exec(compile(script.read_text(), script, "exec"), {"__name__": "page"})


def gradients(function, *arguments):
    torch.manual_seed(1)
    given = copy.deepcopy(arguments)
    given[0].requires_grad_()
    return torch.autograd.grad(function(*given).square().sum(), given[0])


def scaled_and_updated(x, scale):
    y = x * (scale + 1)
    scale.mul_(3)
    return y


def checkpointed(x, scale):
    return checkpoint(lambda y: functional.dropout(y.sin()).cos(), x * scale, use_reentrant=False)


def dropped_across(x, scale):
    return functional.dropout(x.t()) * scale.t()


@pytest.mark.parametrize("function", [scaled_and_updated, checkpointed, dropped_across])
def test_gradients_are_eager_modes(function):
    given = torch.randn(5, 7), torch.randn(5, 7)
    assert_close(gradients(compiled(function), *given), gradients(function, *given))


def test_a_saved_tensor_may_come_back_in_another_type():
    x, w = torch.ones(64, requires_grad=True), torch.arange(64.0)
    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.bfloat16, lambda kept: kept):
        y = compiled(torch.mul)(x, w)
    assert_close(torch.autograd.grad(y.sum(), x)[0], w)


def test_a_view_that_pytorch_makes_keeps_the_old_values():
    def mark(flags, places):
        old = flags.view(torch.uint8) * 1
        flags[places] = True
        return old + flags

    agrees(mark, torch.zeros(64, dtype=torch.bool), torch.arange(4))


def test_an_overlap_that_was_not_traced_is_an_error():
    fast, x = compiled(lambda a, b: a.add_(1) + b * 2), torch.zeros(8)
    fast(torch.zeros(4), torch.zeros(4))
    assert fast(x[:4], x[4:]).tolist() == [1] * 4
    with pytest.raises(RuntimeError, match="overlaps"):
        fast(x[:4], x[2:6])


@torch.no_grad()
def test_frozen_statistics_are_renewed_after_training():
    model, x = classifier(), torch.randn(2, 1, 8, 8) + 3
    fast = compiled(model, freeze=True)
    for _ in range(2):
        model.eval()
        assert_close(fast(x), model(x))
        model.train()
        fast(x)


def test_training_keeps_the_batch_and_the_length_open():
    layer = nn.Conv1d(4, 6, 3, padding=1, groups=2)

    def loss(x, labels):
        return functional.cross_entropy(layer(x).transpose(1, 2).flatten(0, 1), labels.flatten())

    fast = compiled(loss)
    for shape in (2, 5), (3, 7), (5, 9), (4, 11):
        given = torch.randn(shape[0], 4, shape[1]), torch.randint(6, shape)
        got, want = (torch.autograd.grad(f(*given), layer.weight) for f in (fast, loss))
        assert_close(got, want)
    sizes = [size for graph in graphs()[-2:] for size in graph.reports[0]["sizes"]]
    assert sizes and all(size["low"] < size["high"] and not size.get("fixed_by") for size in sizes)


def test_fixed_places_in_zeros_of_an_open_size():
    def masked(x):
        mask = torch.zeros_like(x)
        mask[torch.tensor([0, 1])] = 1
        return x * mask

    agrees(masked, torch.randn(5), dynamic=True)


def test_a_causal_mask_hides_an_infinite_key():
    q, k, v = torch.randn(3, 1, 2, 4, 8)
    k[:, :, 3] = torch.inf
    attend = compiled(lambda *x: functional.scaled_dot_product_attention(*x, is_causal=True))
    assert attend(q, k, v)[:, :, :3].isfinite().all()
