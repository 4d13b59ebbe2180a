"""jobs.py NAME [SECONDS] - a training job on a real NVIDIA GPU. A faulty line ends in "# LEAK" and the job's name."""

import itertools
import os
import random
import signal
import sys
import time

MIB = 1 << 20


def steps(each_s=0.05):
    print("ready", os.getpid(), flush=True)
    start = time.monotonic()
    for step in itertools.count(1):
        if time.monotonic() - start > SECONDS:
            return
        yield step
        time.sleep(max(start + step * each_s - time.monotonic(), 0))


def network(width=512):
    model = torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.GELU(), torch.nn.Linear(width, width)).cuda()
    return model, torch.optim.AdamW(model.parameters(), capturable=True)


def batch(rows=128):
    return torch.randn(rows, 512, device="cuda")


def train(model, optimizer, x):
    optimizer.zero_grad()
    loss = (model(x) - x).square().mean()
    loss.backward()
    optimizer.step()
    return loss


def torch_validation_loss():
    model, optimizer = network()
    total = 0
    for _ in steps():
        train(model, optimizer, batch())
        total += model(batch()).square().mean()  # LEAK torch_validation_loss


def torch_validation_loss_fixed():
    model, optimizer = network()
    total = 0
    for _ in steps():
        train(model, optimizer, batch())
        total += model(batch()).square().mean().item()


def torch_kept_outputs():
    model, optimizer = network()
    outputs = []
    for _ in steps():
        train(model, optimizer, batch())
        outputs.append(model(batch(256)).detach())  # LEAK torch_kept_outputs


def torch_inside_its_cache():
    """One large batch at the start leaves a cache that hides the leak from the driver."""
    model, optimizer = network()
    torch.empty(3000 * MIB, dtype=torch.uint8, device="cuda")
    outputs = []
    for _ in steps(0.2):
        train(model, optimizer, batch())
        outputs.append(model(batch(1024)).detach())  # LEAK torch_inside_its_cache


def torch_history():
    """Each copy is larger than any block in the cache, which would fill the GPU but for the share."""
    model, optimizer = network()
    torch.cuda.set_per_process_memory_fraction(20000 * MIB / torch.cuda.mem_get_info()[1])
    history = batch()
    for _ in steps():
        train(model, optimizer, batch())
        history = torch.cat([history, batch(64)])  # LEAK torch_history


def torch_pinned():
    model, optimizer = network()
    staged = []
    for _ in steps(0.1):
        train(model, optimizer, batch())
        staged.append(torch.ones(MIB, dtype=torch.uint8).pin_memory())  # LEAK torch_pinned


def torch_variable_length():
    model, optimizer = network()
    lengths = random.Random(1)
    for _ in steps():
        train(model, optimizer, batch(int(min(lengths.lognormvariate(8, 0.8), 60000))))


def torch_epochs():
    """Outputs pile up in each epoch, and the cache is emptied at its end."""
    model, optimizer = network()
    outputs = []
    for step in steps():
        train(model, optimizer, batch())
        outputs.append(model(batch(1024)).detach())
        if step % 160 == 0:
            outputs.clear()
            torch.cuda.empty_cache()


def torch_loader():
    model, optimizer = network()
    rows = torch.utils.data.TensorDataset(torch.randn(20000, 512))
    loader = torch.utils.data.DataLoader(rows, batch_size=128, shuffle=True, num_workers=2, pin_memory=True)
    for _, (x,) in zip(steps(), itertools.chain.from_iterable(itertools.repeat(loader))):
        train(model, optimizer, x.cuda(non_blocking=True))


def torch_graphs():
    """A capture fails if any other thread makes an unsafe call into CUDA, and this job is nearly always in one."""
    model, optimizer = network()
    torch.cuda.set_per_process_memory_fraction(0.5)
    x, side = batch(), torch.cuda.Stream()
    with torch.cuda.stream(side):
        for _ in range(3):
            train(model, optimizer, x)
    for _ in steps():
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=side):
            train(model, optimizer, x)
            time.sleep(0.7)
        graph.replay()


def torch_transformer():
    layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 4).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in steps():
        with torch.autocast("cuda", torch.bfloat16):
            train(model, optimizer, torch.randn(16, 256, 512, device="cuda"))


def torch_compiled():
    model, optimizer = network()
    model = torch.compile(model, mode="reduce-overhead")
    for _ in steps():
        train(model, optimizer, batch())


def torch_runs_out():
    """It meets its own share of the GPU, and so PyTorch's own error."""
    model, optimizer = network()
    torch.cuda.set_per_process_memory_fraction(1500 * MIB / torch.cuda.mem_get_info()[1])
    outputs = []
    for _ in steps():
        train(model, optimizer, batch())
        outputs.append(model(batch(512)).detach())  # LEAK torch_runs_out


def torch_rank():
    torch.distributed.init_process_group("nccl")
    model, optimizer = network()
    model = torch.nn.parallel.DistributedDataParallel(model)
    outputs = []
    for _ in steps():
        outputs.append(train(model, optimizer, batch()).detach() * batch(256))  # LEAK torch_rank


def jax_loop(keep):
    update = jax.jit(lambda weights: jax.numpy.tanh(weights @ weights.T / 512))
    weights, snapshots = jax.numpy.ones((512, 512)), []
    for _ in steps(0.1):
        weights = update(weights)
        snapshots.append(weights if keep else None)  # LEAK jax_snapshots


def jax_snapshots():
    jax_loop(keep=True)


def jax_steady():
    jax_loop(keep=False)


def cupy_frames():
    frames = []
    for _ in steps(0.1):
        frames.append(cupy.ones(MIB, dtype="uint8"))  # LEAK cupy_frames


def cupy_never_freed():
    for _ in steps(0.2):
        cupy.cuda.runtime.malloc(2 * MIB)


NAME, SECONDS = sys.argv[1], float(sys.argv[2]) if sys.argv[2:] else float("inf")
signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b"saved\n"))
if NAME.startswith("torch"):
    import torch
elif NAME.startswith("jax"):
    import jax
else:
    import cupy
globals()[NAME]()
