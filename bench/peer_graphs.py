"""PyTorch with stacked members and its fused Adam, with each epoch recorded once as a CUDA graph."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from peer_torch import layers_of
from workload import LEARNING_RATE, Workload


def prepare(w: Workload, members: int, seed: int) -> Callable[[], float]:
    x, y, orders = map(torch.as_tensor, (*w.data(), w.orders(members, seed)))
    shapes = [(a, (members, rows, b)) for a, b in w.layers for rows in (a, 1)]
    params = [torch.zeros(shape, requires_grad=True) for _, shape in shapes]
    kept, best = [torch.zeros_like(param) for param in params], torch.zeros(members)
    adam = torch.optim.Adam(params, LEARNING_RATE, fused=True, capturable=x.is_cuda)
    layers = partial(layers_of, params, w.dropout)

    def epoch() -> None:
        bag = orders[:, : w.in_bag]
        for rows in bag.gather(-1, torch.rand(bag.shape).argsort(-1)).split(w.step_rows, -1):
            adam.zero_grad()
            outputs = w.outputs(layers(True), x[rows])
            w.losses(torch, outputs, y[rows], outputs).mean((-2, -1)).sum().backward()
            adam.step()
        with torch.no_grad():
            loss = w.validation_losses(partial(w.losses, torch), layers(False), x, y, orders).mean((-2, -1))
            better = (loss < best)[:, None, None]
            torch.minimum(loss, best, out=best)
            for snapshot, param in zip(kept, params, strict=True):
                torch.where(better, param, snapshot, out=snapshot)

    replay = recorded(epoch) if x.is_cuda else epoch

    def fit() -> float:
        with torch.no_grad():
            for (inputs, _), param in zip(shapes, params, strict=True):
                param.uniform_(-(inputs**-0.5), inputs**-0.5)
            for state in adam.state.values():
                for tensor in state.values():
                    tensor.zero_()
            best.fill_(torch.inf)
        for _ in range(w.epochs):
            replay()
        return float(best.mean())

    return fit


def recorded(work: Callable[[], None]) -> Callable[[], None]:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()
    with torch.cuda.graph(graph, stream=stream):
        work()
    return graph.replay
