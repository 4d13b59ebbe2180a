"""Pass batches through shared memory blocks, and keep each one open."""

from multiprocessing import shared_memory

from pace import steps

blocks = []

for _ in steps(0.4):
    block = shared_memory.SharedMemory(create=True, size=1 << 18)
    block.buf[:] = bytes(1 << 18)
    block.unlink()
    blocks.append(block)  # LEAK
