"""SSD-MobileNet v2, ResNet-50 and RoBERTa."""

from itertools import pairwise

from torch import Tensor, nn

from .layers import Residual, cat, conv


class SsdMobileNetV2(nn.Module):
    """SSDLite at 300x300: 1917 anchors, each with 4 box offsets and 91 class scores."""

    def __init__(self) -> None:
        super().__init__()

        def depthwise(c: int, s: int = 1) -> nn.Module:
            return conv(c, c, 3, s, nn.ReLU6, groups=c)

        layers, cin = [conv(3, 32, 3, 2, nn.ReLU6), depthwise(32), nn.Conv2d(32, 16, 1)], 16
        for c, n, stride in (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1):
            for i in range(n):
                block = [
                    conv(cin, 6 * cin, act=nn.ReLU6),
                    depthwise(6 * cin, 1 if i else stride),
                    nn.Conv2d(6 * cin, c, 1),
                ]
                if (c, i) == (160, 0):
                    first, layers, block = nn.Sequential(*layers, block[0]), [], block[1:]
                layers.append((Residual if i else nn.Sequential)(*block))
                cin = c
        widths = [576, 1280, 512, 256, 256, 128]
        extras = [
            nn.Sequential(conv(a, b // 2, act=nn.ReLU6), depthwise(b // 2, 2), conv(b // 2, b, act=nn.ReLU6))
            for a, b in pairwise(widths[1:])
        ]
        self.stages = nn.ModuleList([first, nn.Sequential(*layers, conv(320, 1280, act=nn.ReLU6)), *extras])
        self.boxes, self.classes = (
            nn.ModuleList(
                nn.Sequential(depthwise(c), nn.Conv2d(c, (6 if i else 3) * n, 1)) for i, c in enumerate(widths)
            )
            for n in (4, 91)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = [], []
        for stage, box, cls in zip(self.stages, self.boxes, self.classes, strict=True):
            x = stage(x)
            boxes.append(box(x).permute(0, 2, 3, 1).reshape(x.shape[0], -1, 4))
            scores.append(cls(x).permute(0, 2, 3, 1).reshape(x.shape[0], -1, 91))
        return cat(*boxes), cat(*scores).sigmoid()


class ResNetBlock(nn.Module):
    def __init__(self, cin: int, c: int, s: int):
        super().__init__()
        self.main = nn.Sequential(conv(cin, c, act=nn.ReLU), conv(c, c, 3, s, nn.ReLU), nn.Conv2d(c, 4 * c, 1))
        self.side = nn.Identity() if cin == 4 * c else nn.Conv2d(cin, 4 * c, 1, s)

    def forward(self, x: Tensor) -> Tensor:
        return (self.main(x) + self.side(x)).relu()


def resnet50() -> nn.Module:
    layers, cin = [conv(3, 64, 7, 2, nn.ReLU), nn.MaxPool2d(3, 2, 1)], 64
    for c, n, stride in (64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2):
        for i in range(n):
            layers.append(ResNetBlock(cin, c, 1 if i else stride))
            cin = 4 * c
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(cin, 1000))


class Roberta(nn.Module):
    """RoBERTa-base from `transformers`; its position ids come from a CumSum over the tokens."""

    def __init__(self) -> None:
        super().__init__()
        from transformers import RobertaConfig, RobertaModel

        config = RobertaConfig(vocab_size=50265, max_position_embeddings=514, type_vocab_size=1)
        self.model = RobertaModel(config, add_pooling_layer=False)

    def forward(self, input_ids: Tensor) -> Tensor:
        return self.model(input_ids=input_ids).last_hidden_state
