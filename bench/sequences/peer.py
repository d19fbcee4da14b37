"""Prints the seconds that PyTorch takes for a training step: `peer.py CASE LENGTH STEPS [DEVICE]`."""

import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

TOKENS = 1000


def transformer(length: int, attention_dropout: bool) -> tuple[nn.Module, Callable[[], Tensor]]:
    """Width 512, 8 heads, 6 + 6 layers, feed-forward 1,024, dropout 0.1, and 4 pairs with no padding."""
    body = nn.Transformer(512, 8, 6, 6, 1024, 0.1, batch_first=True)
    for module in body.modules():
        if isinstance(module, nn.MultiheadAttention) and not attention_dropout:
            module.dropout = 0.0
    source, target, output = nn.Embedding(TOKENS, 512), nn.Embedding(TOKENS, 512), nn.Linear(512, TOKENS)
    ids, positions = torch.randint(TOKENS, (4, length + 1)), torch.randn(length, 512)
    mask = nn.Transformer.generate_square_subsequent_mask(length)

    def loss() -> Tensor:
        inputs = [functional.dropout(table(ids[:, :-1]) + positions, 0.1) for table in (source, target)]
        decoded = body(*inputs, tgt_mask=mask, tgt_is_causal=True)
        return functional.cross_entropy(output(decoded).flatten(0, 1), ids[:, 1:].flatten())

    return nn.ModuleList([body, source, target, output]), loss


def mlstm(window: int) -> tuple[nn.Module, Callable[[], Tensor]]:
    """512 units, an embedding of 64 and 32 streams, as a plain loop over a cell."""
    embedding, output = nn.Embedding(256, 64), nn.Linear(512, 256)
    mx, mh = nn.Linear(64, 512, bias=False), nn.Linear(512, 512, bias=False)
    gx, gm = nn.Linear(64, 2048), nn.Linear(512, 2048, bias=False)
    ids, state = torch.randint(256, (window + 1, 32)), [torch.zeros(32, 512)] * 2

    def loss() -> Tensor:
        (h, c), hidden = state, []
        for x in embedding(ids[:-1]):
            i, f, o, u = (gx(x) + gm(mx(x) * mh(h))).chunk(4, dim=1)
            c = f.sigmoid() * c + i.sigmoid() * u.tanh()
            h = o.sigmoid() * c.tanh()
            hidden.append(h)
        state[:] = h.detach(), c.detach()
        return functional.cross_entropy(output(torch.cat(hidden)), ids[1:].flatten())

    return nn.ModuleList([embedding, output, mx, mh, gx, gm]), loss


def main(case: str, length: int, steps: int, device: str = "cpu") -> None:
    torch.set_default_device(device)
    model, loss = mlstm(length) if case == "mlstm" else transformer(length, case == "stock")
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=device != "cpu")

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    # With a default device, every call would go through Python once more.
    torch.set_default_device(None)
    step()
    torch.get_device_module(device).synchronize()
    start = time.perf_counter()
    for _ in range(steps):
        step()
    torch.get_device_module(device).synchronize()
    print((time.perf_counter() - start) / steps)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), *sys.argv[4:])
