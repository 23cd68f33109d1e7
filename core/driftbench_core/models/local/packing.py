"""Linear layers with their weights laid out for oneDNN once. Otherwise it does so in every call."""

from typing import Any

import torch

_TYPICAL_ROWS = 64
_MOST_PARAMETERS = 2e9  # a packed layer holds its weights twice


class PackedLinear(torch.nn.Module):
    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # some models read their type and shape
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _TYPICAL_ROWS)

    def forward(self, values: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(values, self._packed, self.bias, "none", [], "")


def pack_linear_layers(model: Any) -> None:
    """These are the operators of torch's own compiler, which itself would take a minute to start."""
    weights = list(model.parameters())
    is_native = torch.cpu.get_capabilities().get("avx512_bf16")
    suits = all(one.is_cpu and one.dtype == torch.bfloat16 for one in weights)
    if is_native and suits and sum(one.numel() for one in weights) < _MOST_PARAMETERS:
        for parent in list(model.modules()):
            for name, layer in parent.named_children():
                if type(layer) is torch.nn.Linear:
                    setattr(parent, name, PackedLinear(layer))
