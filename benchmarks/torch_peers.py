"""Deep rAD as a PyTorch user would write it: the data in memory, and a tight loop."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import rad_jax as rad


def mlp(inputs: int, widths: Sequence[int], batch_norm: bool) -> nn.Sequential:
    layers: list[nn.Module] = [nn.Flatten()]
    for width in widths:
        layers.append(nn.Linear(inputs, width, bias=not batch_norm))
        layers += [nn.BatchNorm1d(width)] * batch_norm + [nn.ReLU()]
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, 1))


def lenet(channels: Sequence[int], widths: Sequence[int], side: int = 28) -> nn.Sequential:
    layers: list[nn.Module] = []
    inputs = 1
    for count in channels:
        layers += [nn.Conv2d(inputs, count, 5, padding=2, bias=False)]
        layers += [nn.BatchNorm2d(count, affine=False), nn.LeakyReLU(), nn.MaxPool2d(2)]
        inputs, side = count, side // 2
    layers.append(nn.Flatten())
    inputs *= side**2
    for width in widths:
        layers += [nn.Linear(inputs, width, bias=False), nn.BatchNorm1d(width, affine=False)]
        layers.append(nn.LeakyReLU())
        inputs = width
    return nn.Sequential(*layers, nn.Linear(inputs, 1, bias=False))


PAPER: dict[str, Callable[[], nn.Sequential]] = {
    "mlp": lambda: mlp(784, [300] * 4, batch_norm=True),
    "mnist_lenet": lambda: lenet([8, 4], [32]),
    "fashion_mnist_lenet": lambda: lenet([16, 32], [128, 64]),
}


def paper_network(name: str, channels_last: bool) -> nn.Module:
    layout = torch.channels_last if channels_last else torch.contiguous_format
    return PAPER[name]().to(memory_format=layout)  # type: ignore[call-overload]


def adam(model: nn.Module) -> torch.optim.Optimizer:
    """Fused, with the paper's weight decay."""
    return torch.optim.Adam(model.parameters(), weight_decay=5e-4, fused=True)


def risk(
    scores: Tensor, masks: Tensor, a: float = 0.1, prior: float = 0.2, treat: Callable = torch.relu
) -> Tensor:
    """R1 with the logistic loss. `masks` is (3, n), for P, N and U."""
    shares = masks / masks.sum(1, keepdim=True).clamp(min=1)
    normal, as_normal, unlabeled = shares @ functional.softplus(scores)
    anomaly = shares[1] @ functional.softplus(-scores)
    return (
        (1 - a) * (1 - prior) * normal + prior * anomaly + a * treat(unlabeled - prior * as_normal)
    )


def tensors(split: rad.Split, device: str = "cpu", channels_last: bool = False) -> list[Tensor]:
    """A split's training rows without padding, their masks, and its test rows."""
    masks = np.stack(split.train.groups)
    live = masks.any(0)

    def rows(x: np.ndarray) -> Tensor:
        x_here = torch.tensor(x, device=device)
        if x.ndim != 4:
            return x_here
        layout = torch.channels_last if channels_last else torch.contiguous_format
        return x_here.permute(0, 3, 1, 2).contiguous(memory_format=layout)

    x, x_test = np.asarray(split.train.x)[live], np.asarray(split.x_test)
    return [rows(x), torch.tensor(masks[:, live], device=device).float(), rows(x_test)]


def shuffled(
    rows: int, size: int, steps: int, device: str | torch.device = "cpu"
) -> Iterator[Tensor]:
    """Full batches from shuffled epochs."""
    order = [torch.randperm(rows, device=device) for _ in range(steps * size // rows + 1)]
    return iter(torch.cat(order)[: steps * size].view(steps, size))


def train(
    model: nn.Module,
    x: Tensor,
    masks: Tensor,
    batches: Iterator[Tensor],
    rates: Sequence[float],
    optimizer: torch.optim.Optimizer | None = None,
) -> nn.Module:
    """A step for each batch and rate."""
    optimizer = optimizer or adam(model)
    for rows, rate in zip(batches, rates, strict=True):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        risk(model(x[rows])[:, 0], masks[:, rows]).backward()
        optimizer.step()
    return model


def score(model: nn.Module, x: Tensor) -> np.ndarray:
    model.eval()
    with torch.no_grad():
        scores = torch.cat([model(part)[:, 0] for part in x.split(500)])
    model.train()
    return scores.cpu().numpy()
