"""Just enough of PyTorch to hold memory on the NVML double, through an allocator that caches as the real one does."""

import types

from . import cuda

uint8 = 1
_C = types.SimpleNamespace(_cuda_isHistoryEnabled=lambda: cuda.memory.is_recording)


class Tensor:
    grad_fn = _base = grad = None
    device = types.SimpleNamespace(type="cuda")
    size = 0

    def __init__(self, size):
        cuda.allocate(size)
        self.size, self.shape = size, (size,)
        cuda.memory.note(id(self), size)

    def __del__(self):
        cuda.allocate(-self.size)
        cuda.memory.blocks.pop(id(self), None)

    def numel(self):
        return self.size

    def element_size(self):
        return 1

    def untyped_storage(self):
        return types.SimpleNamespace(_cdata=id(self), size=self.numel, element_size=self.element_size)


class Module:
    def __init__(self, size):
        self.weight = Tensor(size)

    def parameters(self):
        return [self.weight]


class Optimizer:
    def __init__(self, model):
        model.weight.grad = Tensor(model.weight.size)
        self.state = {model.weight: {"mean": Tensor(model.weight.size), "square": Tensor(model.weight.size)}}


def ones(size, dtype, device):
    return Tensor(size)


def leak(size):
    """As a library does that no Python object leads into."""
    cuda.allocate(size)
    cuda.memory.note(object(), size)
