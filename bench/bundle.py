#!/usr/bin/env python3
"""Run netbag's engine tests and benchmarks on this machine's GPU, or on its CPU if it has none.

    python3 run.py [tests] [tables] [sequences]

It needs Python with PyTorch 2.11, JAX and optax, and nothing else. `make device-bundle` copies it to run.py.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TORCH = Path(torch.__file__).parent

# Only netbag's programs get this, so that the peers find their libraries as usual.
NETBAG = os.environ | {
    "LD_LIBRARY_PATH": os.pathsep.join([str(TORCH / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]),
    "CARGO_MANIFEST_DIR": str(HERE / "bin" / "engine"),
    "NETBAG_TEST_DEVICE": DEVICE,
}
# PyTorch's wheels bring NVRTC.
for library in TORCH.parent.glob("nvidia/*/lib/libnvrtc.so.*"):
    os.environ["NETBAG_NVRTC"] = NETBAG["NETBAG_NVRTC"] = str(library)


def program(name: str) -> str:
    return str(HERE / "bin" / "engine" / name)


def tests() -> bool:
    # These build mock libraries.
    skipped = [] if shutil.which("cc") else ["--skip", "loading::"]
    runs: list[tuple[list[str], dict[str, str]]] = [
        ([program("unit-tests")], {}),
        ([program("engine-tests"), *skipped], {}),
    ]
    if DEVICE == "cuda":
        runs.append(([program("engine-tests"), "stacks::"], {"NETBAG_TEST_STACK_ENGINE": "fused"}))
        # These take nearly all of the device's memory.
        runs.append(([program("engine-tests"), "--ignored", "--test-threads=1", "exhausted::"], {}))
    statuses = [
        subprocess.run([*command, "--quiet"], env={**NETBAG, **more}).returncode for command, more in runs
    ]
    return not any(statuses)


def tables() -> bool:
    size = ["1000"] if DEVICE == "cuda" else ["2", "1"]
    return not subprocess.call(
        [sys.executable, HERE / "bench" / "gpu.py", program("workload"), DEVICE, *size]
    )


def sequences() -> bool:
    on_gpu = DEVICE == "cuda"
    cases = [("transformer", "lean", 5000, 3), ("transformer", "lean", 1000, 10), ("mlstm", "mlstm", 128, 40)]
    print("| Network | Length | netbag | PyTorch |\n|---|---|---|---|")
    for case, peer, length, steps in cases if on_gpu else cases[1:]:
        size = [str(length if on_gpu else 16), str(steps if on_gpu else 1), DEVICE]
        ours = subprocess.check_output([program("sequence_step"), case, *size], env=NETBAG)
        theirs = subprocess.check_output([sys.executable, HERE / "bench" / "peer.py", peer, *size])
        print(f"| {case} | {size[0]} | {float(ours):.4f} | {float(theirs):.4f} |", flush=True)
    return True


def main() -> None:
    card = torch.cuda.get_device_name() if DEVICE == "cuda" else "No GPU, so the benchmarks are tiny."
    print(card, flush=True)
    parts = {"tests": tests, "tables": tables, "sequences": sequences}
    failed = [name for name in sys.argv[1:] or parts if not parts[name]()]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
