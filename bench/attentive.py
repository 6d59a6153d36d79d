"""Two detectors that mix convolutions with attention: YOLO11n and DETR."""

import math

import torch
from torch import Tensor, nn

from .classics import resnet50
from .layers import Residual, cat, conv
from .yolo import C3, CLASSES, C2f, DistributionHead, Sppf, Yolov5s


def c3k2(cin: int, cout: int, c: int, nested: bool) -> nn.Module:
    """A C2f of inner width `c`, around one bottleneck or one C3 of 3x3 bottlenecks."""
    block = C2f(cin, 2 * c, 1)
    block.blocks[0] = C3(c, c, 2, first_k=3) if nested else Residual(conv(c, c // 2, 3), conv(c // 2, c, 3))
    block.out = conv(3 * c, cout)
    return block


class C2Psa(nn.Module):
    """Half of the channels attend to all the cells of the map, in heads of 64 with keys of 32."""

    def __init__(self, channels: int):
        super().__init__()
        c = channels // 2
        self.first, self.out = conv(channels, channels), conv(channels, channels)
        self.qkv, self.position, self.mix = (
            nn.Conv2d(c, 2 * c, 1),
            nn.Conv2d(c, c, 3, 1, 1, groups=c),
            nn.Conv2d(c, c, 1),
        )
        self.feed = Residual(conv(c, 2 * c), nn.Conv2d(2 * c, c, 1))

    def forward(self, x: Tensor) -> Tensor:
        kept, x = self.first(x).chunk(2, 1)
        q, k, v = self.qkv(x).reshape(x.shape[0], -1, 128, x.shape[2] * x.shape[3]).split((32, 32, 64), 2)
        weights = (q.transpose(2, 3) @ k * 32**-0.5).softmax(3)
        attended = (v @ weights.transpose(2, 3)).reshape(x.shape) + self.position(v.reshape(x.shape))
        return self.out(cat(kept, self.feed(x + self.mix(attended))))


class Yolo11n(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.p3 = nn.Sequential(
            conv(3, 16, 3, 2), conv(16, 32, 3, 2), c3k2(32, 64, 16, False), conv(64, 64, 3, 2), c3k2(64, 128, 32, False)
        )
        self.p4 = nn.Sequential(conv(128, 128, 3, 2), c3k2(128, 128, 64, True))
        self.p5 = nn.Sequential(conv(128, 256, 3, 2), c3k2(256, 256, 128, True), Sppf(256), C2Psa(256))
        self.top4, self.out3 = c3k2(384, 128, 64, False), c3k2(256, 64, 32, False)
        self.down3, self.out4 = conv(64, 64, 3, 2), c3k2(192, 128, 64, False)
        self.down4, self.out5 = conv(128, 128, 3, 2), c3k2(384, 256, 128, True)
        self.head = DistributionHead([64, 128, 256])
        for branch, c in zip(self.head.classes, (64, 128, 256), strict=True):
            for at, cin in enumerate((c, CLASSES)):
                branch[at] = nn.Sequential(conv(cin, cin, 3, groups=cin), conv(cin, CLASSES))

    forward = Yolov5s.forward


WIDTH = 256  # Of DETR's tokens.


class Attend(nn.Module):
    """DETR adds positions to the queries and the keys, but not to the values."""

    def __init__(self) -> None:
        super().__init__()
        self.q, self.k, self.v, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.norm = nn.LayerNorm(WIDTH)

    def forward(self, x: Tensor, x_positions: Tensor, memory: Tensor, positions: Tensor) -> Tensor:
        factors = self.q(x + x_positions), self.k(memory + positions), self.v(memory)
        heads = nn.functional.scaled_dot_product_attention(*(t.unflatten(2, (8, 32)).transpose(1, 2) for t in factors))
        return self.norm(x + self.out(heads.transpose(1, 2).flatten(2)))


def feed_forward() -> nn.Module:
    return nn.Sequential(Residual(nn.Linear(WIDTH, 2048), nn.ReLU(), nn.Linear(2048, WIDTH)), nn.LayerNorm(WIDTH))


class Detr(nn.Module):
    """DETR on ResNet-50 at 800x800: 625 tokens, and 100 queries with 92 logits and a box each."""

    SIDE = 25

    def __init__(self) -> None:
        super().__init__()
        self.backbone = nn.Sequential(*list(resnet50().children())[:-3], nn.Conv2d(2048, WIDTH, 1))
        self.encoder = nn.ModuleList(nn.ModuleList([Attend(), feed_forward()]) for _ in range(6))
        self.decoder = nn.ModuleList(nn.ModuleList([Attend(), Attend(), feed_forward()]) for _ in range(6))
        self.queries, self.norm = nn.Parameter(torch.randn(1, 100, WIDTH)), nn.LayerNorm(WIDTH)
        self.classes = nn.Linear(WIDTH, 92)
        self.boxes = nn.Sequential(
            *(m for _ in "12" for m in (nn.Linear(WIDTH, WIDTH), nn.ReLU())), nn.Linear(WIDTH, 4)
        )
        angles = torch.linspace(0, 2 * math.pi, self.SIDE + 1)[1:, None] / 10000 ** (torch.arange(64) / 64)
        waves = torch.stack((angles.sin(), angles.cos()), 2).flatten(1).expand(self.SIDE, -1, -1)
        self.register_buffer("positions", torch.cat((waves.transpose(0, 1), waves), 2).reshape(1, -1, WIDTH))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        memory = self.backbone(x).flatten(2).transpose(1, 2)
        positions = self.positions[:, : memory.shape[1]]
        for attend, feed in self.encoder:
            memory = feed(attend(memory, positions, memory, positions))
        y = memory.new_zeros(memory.shape[0], *self.queries.shape[1:])
        for attend, look, feed in self.decoder:
            y = feed(look(attend(y, self.queries, y, self.queries), self.queries, memory, positions))
        y = self.norm(y)
        return self.classes(y), self.boxes(y).sigmoid()
