"""YOLOv5s, YOLOv7 and YOLOv8n, with their boxes decoded."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .layers import Residual, cat, conv

CLASSES = 80


def up(x: Tensor) -> Tensor:
    return F.interpolate(x, scale_factor=2.0, mode="nearest")


def cells(h: int, w: int, like: Tensor) -> Tensor:
    """The (x, y) index of every cell of an h x w map: [h, w, 2]."""
    ys, xs = (torch.arange(n, device=like.device).to(like.dtype) for n in (h, w))
    return torch.stack(torch.meshgrid(ys, xs, indexing="ij")[::-1], 2)


def bottleneck(c: int, first_k: int, shortcut: bool) -> nn.Module:
    return (Residual if shortcut else nn.Sequential)(conv(c, c, first_k), conv(c, c, 3))


class C3(nn.Module):
    def __init__(self, cin: int, cout: int, n: int, shortcut: bool = True, first_k: int = 1):
        super().__init__()
        c = cout // 2
        self.deep = nn.Sequential(conv(cin, c), *(bottleneck(c, first_k, shortcut) for _ in range(n)))
        self.side, self.out = conv(cin, c), conv(2 * c, cout)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(cat(self.deep(x), self.side(x)))


class C2f(nn.Module):
    def __init__(self, cin: int, cout: int, n: int, shortcut: bool = True):
        super().__init__()
        c = cout // 2
        self.first = conv(cin, 2 * c)
        self.blocks = nn.ModuleList(bottleneck(c, 3, shortcut) for _ in range(n))
        self.out = conv((2 + n) * c, cout)

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.first(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.out(cat(*parts))


class Sppf(nn.Module):
    def __init__(self, c: int):
        super().__init__()
        self.first, self.out = conv(c, c // 2), conv(2 * c, c)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.first(x)]
        for _ in range(3):
            parts.append(F.max_pool2d(parts[-1], 5, 1, 2))
        return self.out(cat(*parts))


class AnchorHead(nn.Module):
    """Three anchors a cell, decoded to [batch, boxes, 85]."""

    def __init__(self, channels: list[int], anchors: list[int]):
        super().__init__()
        self.convs = nn.ModuleList(nn.Conv2d(c, 3 * (CLASSES + 5), 1) for c in channels)
        self.register_buffer("anchors", torch.tensor(anchors).float().view(3, 1, 3, 1, 1, 2))

    def forward(self, *maps: Tensor) -> Tensor:
        rows = []
        for i, (head, x) in enumerate(zip(self.convs, maps, strict=True)):
            n, _, h, w = x.shape
            y = head(x).reshape(n, 3, CLASSES + 5, h, w).permute(0, 1, 3, 4, 2).sigmoid()
            xy, wh, scores = y.split((2, 2, CLASSES + 1), 4)
            xy = (xy * 2 + (cells(h, w, x) - 0.5)) * (8 << i)
            wh = (wh * 2) ** 2 * self.anchors[i]
            rows.append(torch.cat((xy, wh, scores), 4).reshape(n, -1, CLASSES + 5))
        return torch.cat(rows, 1)


class DistributionHead(nn.Module):
    """Anchor-free head with 16 bins a box side, decoded to [batch, 84, boxes]."""

    def __init__(self, channels: list[int]):
        super().__init__()

        def branch(cin: int, c: int, cout: int) -> nn.Module:
            return nn.Sequential(conv(cin, c, 3), conv(c, c, 3), nn.Conv2d(c, cout, 1))

        self.boxes = nn.ModuleList(branch(c, 64, 64) for c in channels)
        self.classes = nn.ModuleList(branch(c, CLASSES, CLASSES) for c in channels)
        self.register_buffer("bins", torch.arange(16.0).view(1, 16, 1, 1))

    def forward(self, *maps: Tensor) -> Tensor:
        sides = torch.cat([f(x).flatten(2) for f, x in zip(self.boxes, maps, strict=True)], 2)
        scores = torch.cat([f(x).flatten(2) for f, x in zip(self.classes, maps, strict=True)], 2)
        grids = [cells(x.shape[2], x.shape[3], x).flatten(0, 1) + 0.5 for x in maps]
        strides = torch.cat([torch.full_like(g[:, 0], 8 << i) for i, g in enumerate(grids)])
        centres = torch.cat(grids).T
        sides = sides.reshape(sides.shape[0], 4, 16, -1).transpose(1, 2).softmax(1)
        near, far = F.conv2d(sides, self.bins).squeeze(1).chunk(2, 1)
        return cat(cat(centres + (far - near) / 2, far + near) * strides, scores.sigmoid())


class Yolov5s(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.p3 = nn.Sequential(
            conv(3, 32, 6, 2), conv(32, 64, 3, 2), C3(64, 64, 1), conv(64, 128, 3, 2), C3(128, 128, 2)
        )
        self.p4 = nn.Sequential(conv(128, 256, 3, 2), C3(256, 256, 3))
        self.p5 = nn.Sequential(conv(256, 512, 3, 2), C3(512, 512, 1), Sppf(512), conv(512, 256))
        self.top4 = nn.Sequential(C3(512, 256, 1, False), conv(256, 128))
        self.out3 = C3(256, 128, 1, False)
        self.down3, self.out4 = conv(128, 128, 3, 2), C3(256, 256, 1, False)
        self.down4, self.out5 = conv(256, 256, 3, 2), C3(512, 512, 1, False)
        anchors = [10, 13, 16, 30, 33, 23, 30, 61, 62, 45, 59, 119, 116, 90, 156, 198, 373, 326]
        self.head = AnchorHead([128, 256, 512], anchors)

    def forward(self, x: Tensor) -> Tensor:
        p3 = self.p3(x)
        p4 = self.p4(p3)
        p5 = self.p5(p4)
        t4 = self.top4(cat(up(p5), p4))
        o3 = self.out3(cat(up(t4), p3))
        o4 = self.out4(cat(self.down3(o3), t4))
        return self.head(o3, o4, self.out5(cat(self.down4(o4), p5)))


class Yolov8n(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.p3 = nn.Sequential(
            conv(3, 16, 3, 2), conv(16, 32, 3, 2), C2f(32, 32, 1), conv(32, 64, 3, 2), C2f(64, 64, 2)
        )
        self.p4 = nn.Sequential(conv(64, 128, 3, 2), C2f(128, 128, 2))
        self.p5 = nn.Sequential(conv(128, 256, 3, 2), C2f(256, 256, 1), Sppf(256))
        self.top4, self.out3 = C2f(384, 128, 1, False), C2f(192, 64, 1, False)
        self.down3, self.out4 = conv(64, 64, 3, 2), C2f(192, 128, 1, False)
        self.down4, self.out5 = conv(128, 128, 3, 2), C2f(384, 256, 1, False)
        self.head = DistributionHead([64, 128, 256])

    forward = Yolov5s.forward


class Elan(nn.Module):
    """Two 1x1 branches and four 3x3 steps; every `every`-th step joins the concatenation."""

    def __init__(self, cin: int, c: int, inner: int, cout: int, every: int):
        super().__init__()
        self.a, self.b, self.every = conv(cin, c), conv(cin, c), every
        self.steps = nn.ModuleList(conv(inner if i else c, inner, 3) for i in range(4))
        self.out = conv(2 * c + 4 // every * inner, cout)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.a(x), y := self.b(x)]
        for i, step in enumerate(self.steps, 1):
            y = step(y)
            if i % self.every == 0:
                parts.append(y)
        return self.out(cat(*parts[::-1]))


class PoolDown(nn.Module):
    def __init__(self, cin: int, c: int):
        super().__init__()
        self.pooled = nn.Sequential(nn.MaxPool2d(2, 2), conv(cin, c))
        self.strided = nn.Sequential(conv(cin, c), conv(c, c, 3, 2))

    def forward(self, x: Tensor, *more: Tensor) -> Tensor:
        return cat(self.strided(x), self.pooled(x), *more)


class SppCsp(nn.Module):
    def __init__(self, cin: int, c: int):
        super().__init__()
        self.before = nn.Sequential(conv(cin, c), conv(c, c, 3), conv(c, c))
        self.after = nn.Sequential(conv(4 * c, c), conv(c, c, 3))
        self.side, self.out = conv(cin, c), conv(2 * c, c)

    def forward(self, x: Tensor) -> Tensor:
        y = self.before(x)
        y = self.after(cat(y, *(F.max_pool2d(y, k, 1, k // 2) for k in (5, 9, 13))))
        return self.out(cat(y, self.side(x)))


class Yolov7(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.p3 = nn.Sequential(
            conv(3, 32, 3),
            conv(32, 64, 3, 2),
            conv(64, 64, 3),
            conv(64, 128, 3, 2),
            Elan(128, 64, 64, 256, 2),
            PoolDown(256, 128),
            Elan(256, 128, 128, 512, 2),
        )
        self.p4 = nn.Sequential(PoolDown(512, 256), Elan(512, 256, 256, 1024, 2))
        self.p5 = nn.Sequential(PoolDown(1024, 512), Elan(1024, 256, 256, 1024, 2), SppCsp(1024, 512))
        self.from5, self.side4, self.top4 = conv(512, 256), conv(1024, 256), Elan(512, 256, 128, 256, 1)
        self.from4, self.side3, self.out3 = conv(256, 128), conv(512, 128), Elan(256, 128, 64, 128, 1)
        self.down3, self.out4 = PoolDown(128, 128), Elan(512, 256, 128, 256, 1)
        self.down4, self.out5 = PoolDown(256, 256), Elan(1024, 512, 256, 512, 1)
        self.widen = nn.ModuleList(conv(c, 2 * c, 3) for c in (128, 256, 512))
        anchors = [12, 16, 19, 36, 40, 28, 36, 75, 76, 55, 72, 146, 142, 110, 192, 243, 459, 401]
        self.head = AnchorHead([256, 512, 1024], anchors)

    def forward(self, x: Tensor) -> Tensor:
        p3 = self.p3(x)
        p4 = self.p4(p3)
        p5 = self.p5(p4)
        t4 = self.top4(cat(self.side4(p4), up(self.from5(p5))))
        o3 = self.out3(cat(self.side3(p3), up(self.from4(t4))))
        o4 = self.out4(self.down3(o3, t4))
        o5 = self.out5(self.down4(o4, p5))
        return self.head(*(f(o) for f, o in zip(self.widen, (o3, o4, o5), strict=True)))
