"""A CPU that stands in for Apple's MPS, which has no float64."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary


class NoFloat64(TorchFunctionMode):
    """Every tensor counts as on the device, unless it comes from `.cpu()` or from float64 made outside torch."""

    def __init__(self):
        super().__init__()
        self._on_host = WeakIdKeyDictionary()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **kwargs or {})
        if not isinstance(result, torch.Tensor):
            return result
        is_moved = function is torch.Tensor.to and any(
            isinstance(value, (str, torch.device)) for value in (*args, *(kwargs or {}).values())
        )
        sources = [value for value in args if isinstance(value, torch.Tensor)]
        if function is torch.Tensor.cpu:
            self._on_host[result := result.clone()] = True
        elif sources and not is_moved and all(map(self._is_on_host, sources)):
            self._on_host[result] = True
        elif result.dtype == torch.float64:
            raise TypeError(f"{function.__name__} puts float64 on the device")
        return result

    def _is_on_host(self, tensor):
        return tensor in self._on_host or tensor.dtype == torch.float64
