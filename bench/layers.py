"""The pieces that the benchmark networks share. Batch norm is already folded, as in an exported model."""

import torch
from torch import Tensor, nn


def conv(cin: int, cout: int, k: int = 1, s: int = 1, act: type[nn.Module] = nn.SiLU, groups: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(cin, cout, k, s, (k - 1) // 2, groups=groups), act())


def cat(*xs: Tensor) -> Tensor:
    return torch.cat(xs, 1)


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)
