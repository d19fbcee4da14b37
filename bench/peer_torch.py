"""PyTorch with its fused Adam: one member after another, or all at once as batched products."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import torch
from workload import LEARNING_RATE, Array, Layer, Workload


def layers_of(params: list[Array], dropout: float, training: bool) -> Layer:
    """`params` are each layer's weight and bias, with a leading dimension of members if they are stacked."""
    affine = torch.baddbmm if params[0].dim() == 3 else torch.addmm

    def layer(position: int, z: Array, hidden: bool) -> Array:
        z = affine(params[2 * position + 1], z, params[2 * position])
        return torch.dropout(z.relu_(), dropout, training) if hidden else z

    return layer


def prepare(w: Workload, members: int, seed: int, stacked: bool) -> Callable[[], float]:
    x, y, orders = map(torch.as_tensor, (*w.data(), w.orders(members, seed)))

    def fit(order: Array, epochs: int) -> float:
        """`order` has a leading dimension of members when they are stacked."""
        lead = order.shape[:-1]
        params = [
            torch.empty(*lead, rows, b).uniform_(-(a**-0.5), a**-0.5).requires_grad_()
            for a, b in w.layers
            for rows in (a, 1)
        ]
        layers = partial(layers_of, params, w.dropout)
        adam = torch.optim.Adam(params, LEARNING_RATE, fused=True)
        bag = order[..., : w.in_bag]
        best, kept = torch.full(lead, torch.inf), [p.detach().clone() for p in params]
        for _ in range(epochs):
            for rows in bag.gather(-1, torch.rand(bag.shape).argsort(-1)).split(w.step_rows, -1):
                adam.zero_grad()
                outputs = w.outputs(layers(True), x[rows])
                w.losses(torch, outputs, y[rows], outputs).mean((-2, -1)).sum().backward()
                adam.step()
            with torch.no_grad():
                loss = w.validation_losses(partial(w.losses, torch), layers(False), x, y, order).mean(
                    (-2, -1)
                )
                better, best = loss < best, torch.minimum(loss, best)
                if better.any():
                    chosen = better if stacked else ...
                    for snapshot, param in zip(kept, params, strict=True):
                        snapshot[chosen] = param[chosen]
        return float(best.mean())

    fit(orders if stacked else orders[0], 1)
    if stacked:
        return lambda: fit(orders, w.epochs)
    return lambda: sum(fit(order, w.epochs) for order in orders) / members
