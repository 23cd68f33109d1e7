"""The private operators of torch that the CPU engine uses, and the plain layers that serve without them."""

from types import SimpleNamespace

import pytest
import torch

from driftbench_core.models.local.packing import PackedLinear, pack_linear_layers


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(1, 96), (3, 70, 96)])
@torch.inference_mode()
def test_a_packed_layer_computes_what_the_plain_one_does(bias, shape):
    torch.manual_seed(0)
    layer, values = torch.nn.Linear(96, 40, bias=bias), torch.randn(shape)
    assert torch.allclose(PackedLinear(layer)(values), layer(values), atol=1e-5)


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(96, 40)).bfloat16()


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx512_bf16"), reason="needs a CPU with bfloat16")
@torch.inference_mode()
def test_a_bfloat16_model_is_packed(model):
    values = torch.randn(5, 96).bfloat16()
    expected = model(values)
    pack_linear_layers(model)
    assert type(model[0]) is PackedLinear
    assert torch.allclose(model(values), expected, atol=0.02)


def test_layers_stay_plain_if_torch_drops_the_operators(model, monkeypatch):
    monkeypatch.setattr(torch.ops, "mkldnn", SimpleNamespace())
    pack_linear_layers(model)
    assert type(model[0]) is torch.nn.Linear
