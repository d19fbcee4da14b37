#!/usr/bin/env python3
"""Time the nine workloads on a GPU, beside JAX under vmap and PyTorch under CUDA graphs.

    gpu.py WORKLOAD_PROGRAM DEVICE MEMBERS [EPOCHS]

Each side runs alone, in a process of its own. netbag's time is a whole fit, which ends with every member's
weights and out-of-bag results on the host. The peers' weights stay on the device.
Nobody's compilation is timed.
"""

from __future__ import annotations

import csv
import json
import os
import subprocess
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean, median

from workload import Workload, workload_of

ROUNDS = 3


def seconds(fit: Callable[[], float]) -> float:
    """A fit returns its loss as a float, and so waits for the device. The first one is not timed."""
    return median(timeit.repeat(fit, number=1, repeat=1 + ROUNDS)[1:])


def time_jax(workloads: list[Workload], device: str) -> dict[str, list[float]]:
    os.environ.update(JAX_PLATFORMS=device.split(":")[0])
    import jax
    import peer_jax

    def compiled(precision: str, w: Workload) -> Callable[[], float]:
        with jax.default_matmul_precision(precision):
            return peer_jax.prepare(w, w.members, 0, stacked=True)

    # JAX's default rounds the operands of a product to TF32.
    precisions = {"JAX, float32": "highest", "JAX, TF32": "default"}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        fits = {name: [pool.submit(compiled, own, w) for w in workloads] for name, own in precisions.items()}
    return {name: [seconds(fit.result()) for fit in each] for name, each in fits.items()}


def time_pytorch(workloads: list[Workload], device: str) -> dict[str, list[float]]:
    import peer_graphs
    import torch

    torch.set_default_device(device)
    times = {}
    for name, precision in {"PyTorch, float32": "highest", "PyTorch, TF32": "high"}.items():
        torch.set_float32_matmul_precision(precision)
        times[name] = [seconds(peer_graphs.prepare(w, w.members, 0)) for w in workloads]
    return times


def time_netbag(program: str, row: dict[str, str], device: str) -> dict[str, float]:
    options = json.dumps({"control": {"device": device, "engine": "fused"}})
    return dict(json.loads(subprocess.check_output([program, ",".join(row.values()), options])))


def main(program: str, device: str, members: str, epochs: str = "") -> None:
    with open(Path(__file__).with_name("workloads.csv")) as file:
        rows = [row | {"members": members, "epochs": epochs or row["epochs"]} for row in csv.DictReader(file)]
    peers: dict[str, list[float]] = {}
    for time_peer in (time_jax, time_pytorch):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            peers |= process.submit(time_peer, [workload_of(row) for row in rows], device).result()
        print(peers, file=sys.stderr, flush=True)
    ours = [time_netbag(program, row, device) for row in rows]

    print("| Workload | netbag | Its first fit |", " | ".join(peers), "|\n" + "|---" * (3 + len(peers)) + "|")
    for row, own, *theirs in zip(rows, ours, *peers.values(), strict=True):
        cells = (f"{value:.3f}" for value in (own["median"], own["first"], *theirs))
        print(f"| `{row['name']}` |", " | ".join(cells), "|")
    for label, ending in {"the fastest peer in float32": "float32", "the fastest peer": ""}.items():
        rivals = (times for name, times in peers.items() if name.endswith(ending))
        fastest = map(min, zip(*rivals, strict=True))
        ratio = geometric_mean(best / own["median"] for best, own in zip(fastest, ours, strict=True))
        print(f"By geometric mean, netbag is {ratio:.2f} times as fast as {label}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
