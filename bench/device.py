#!/usr/bin/env python3
"""Time the torch engine, stacked and not, beside PyTorch on one device, and print median seconds.

    device.py WORKLOAD_PROGRAM DEVICE [WORKLOAD or SET ...]

`make bench-device` runs it. PyTorch has one process, where `make bench` gives it one for each core.
"""

from __future__ import annotations

import csv
import json
import subprocess
import sys
import timeit
from pathlib import Path
from statistics import median

import peer_torch
import torch
from workload import workload_of

ROUNDS = 5
STACKS = {"netbag, stacked": "Inf", "netbag, one by one": 1}


def netbag_seconds(program: str, row: dict[str, str], control: dict[str, object]) -> float:
    printed = subprocess.check_output([program, ",".join(row.values()), json.dumps({"control": control})])
    return float(json.loads(printed)["median"])


def pytorch_seconds(row: dict[str, str]) -> float:
    w = workload_of(row)
    # A fit returns its loss as a float, and so waits for the device.
    return median(timeit.repeat(peer_torch.prepare(w, w.members, 0, stacked=True), number=1, repeat=ROUNDS))


def main() -> None:
    program, device, *wanted = sys.argv[1:]
    torch.set_default_device(device)
    with open(Path(__file__).with_name("workloads.csv")) as file:
        rows = [row for row in csv.DictReader(file) if row["network"] == "mlp"]
    print("| Workload |", " | ".join(STACKS), "| PyTorch, stacked |\n|---|---|---|---|", flush=True)
    for row in rows:
        if {row["name"], row["set"]} & {*(wanted or ["main"])}:
            control = {"engine": "torch", "device": device}
            ours = [netbag_seconds(program, row, {**control, "stack": stack}) for stack in STACKS.values()]
            cells = (f"{seconds:.3f}" for seconds in [*ours, pytorch_seconds(row)])
            print(f"| `{row['name']}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
