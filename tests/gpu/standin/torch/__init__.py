"""Just enough of PyTorch to hold memory on the NVML double, through an allocator that caches as the real one does."""

from . import cuda

uint8 = 1


class Tensor:
    grad_fn = _base = None

    def __init__(self, size):
        self.size = size
        cuda.allocate(size)

    def __del__(self):
        cuda.allocate(-self.size)

    def numel(self):
        return self.size

    def element_size(self):
        return 1


def ones(size, dtype, device):
    return Tensor(size)
