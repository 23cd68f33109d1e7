"""Linear layers with their weights laid out for oneDNN once. Otherwise it does so in every call."""

from typing import Any

import torch

_TYPICAL_ROWS = 64
_MAX_PARAMETERS = 2e9  # a packed layer holds its weights twice
# Torch's own compiler uses these, but would take a minute to start. They are private, so a release may drop them.
_OPERATORS = ("_reorder_linear_weight", "_linear_pointwise")


class PackedLinear(torch.nn.Module):
    """Computes what `layer` does, for inference on the CPU."""

    def __init__(self, layer: torch.nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # some models read their type and shape
        self._packed = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), _TYPICAL_ROWS)

    def forward(self, values: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(values, self._packed, self.bias, "none", [], "")


def pack_linear_layers(model: Any) -> None:
    """Replaces the model's linear layers by packed ones, where those are faster and torch has the operators."""
    weights = list(model.parameters())
    is_native = torch.cpu.get_capabilities().get("avx512_bf16")
    has_operators = all(hasattr(torch.ops.mkldnn, name) for name in _OPERATORS)
    suits = all(weight.is_cpu and weight.dtype == torch.bfloat16 for weight in weights)
    if is_native and has_operators and suits and sum(weight.numel() for weight in weights) < _MAX_PARAMETERS:
        for parent in list(model.modules()):
            for name, layer in parent.named_children():
                if type(layer) is torch.nn.Linear:
                    setattr(parent, name, PackedLinear(layer))
