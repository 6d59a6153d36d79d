"""Exports real networks as their users do, through both of PyTorch's exporters.

    python3 make.py FOLDER [NAME ...]

Writes NAME.EXPORTER.onnx, and NAME.K.npz for each set of inputs. What is there already stays. The transformers have
their trained weights, from huggingface.co, unless HF_HUB_OFFLINE is set; the others have seeded ones.
"""

import copy
import os
import sys
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

os.environ["YOLO_OFFLINE"] = "1"


@dataclass
class Network:
    module: nn.Module
    feeds: list  # Of {name: tensor}; the first is traced.
    free_axes: dict = field(default_factory=dict)  # By input name: {axis: symbol}.


class Call(nn.Module):
    """`pick(model, *inputs)` as a module."""

    def __init__(self, model, pick):
        super().__init__()
        self.model, self.pick = model, pick

    def forward(self, *inputs):
        return self.pick(self.model, *inputs)


def picture(batch, height, width):
    """Blotches, so that features differ from place to place."""
    return nn.functional.interpolate(torch.rand(batch, 3, 9, 9), (height, width), mode="bilinear")


def settle(model, run):
    """Gives each batch norm the statistics of one run, without which seeded activations vanish or explode."""
    model.eval()
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1.0
        norm.weight.uniform_(0.2, 0.5)
        norm.bias.uniform_(-0.2, 0.4)
    run()
    for norm in norms:
        norm.eval().running_var += 0.1 * norm.running_var.mean()
    return model


def classifier(name):
    import torchvision

    model = torchvision.models.get_model(name)
    settle(model, lambda: model(picture(4, 96, 96)))
    return Network(model, [{"x": picture(1, 96, 96)}])


def ultralytics(config, side):
    from ultralytics.nn.tasks import DetectionModel, RTDETRDetectionModel

    model = (RTDETRDetectionModel if "detr" in config else DetectionModel)(config, verbose=False)
    settle(model, lambda: model(picture(2, side, side)))
    for name, parameter in model.model[-1].named_parameters():  # They start with every class all but ruled out.
        if name.endswith("bias") and parameter.mean() < -3:
            parameter.uniform_(-3, -1)
    model.model[-1].export, model.model[-1].format = True, "onnx"
    return Network(model.fuse(verbose=False), [{"images": picture(1, side, side)}])


def torchvision_detector(name, **options):
    import torchvision

    model = torchvision.models.get_model(name, weights_backbone=None, num_classes=4, **options)
    settle(model, lambda: model(list(picture(2, 320, 320))))
    for layer_name, layer in model.named_modules():  # They start with all classes about as likely.
        if "cls_score" in layer_name or ("classification_head" in layer_name and layer_name.endswith(".1")):
            for parameter in layer.parameters(recurse=False):
                parameter *= 8 if "cls_score" in layer_name else 2
    pick = Call(model, lambda m, x: tuple(m([x[0]])[0][key] for key in ("boxes", "scores", "labels")))
    return Network(pick, [{"image": picture(1, 320, 320)} for _ in range(2)])


def from_hub(kind, name, **config):
    """`config` is where the trained model differs from the library's defaults."""
    if os.environ.get("HF_HUB_OFFLINE"):
        return kind(kind.config_class(**config)).eval()
    return kind.from_pretrained(name)


def roberta():
    from transformers import RobertaModel

    def padded(*lengths):
        mask = (torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]).long()
        return {"input_ids": torch.randint(3, 50000, mask.shape).where(mask == 1, 1), "attention_mask": mask}

    model = from_hub(RobertaModel, "FacebookAI/roberta-base", max_position_embeddings=514, type_vocab_size=1)
    pick = Call(model, lambda m, ids, mask: m(input_ids=ids, attention_mask=mask).last_hidden_state)
    free = {name: {0: "batch", 1: "tokens"} for name in ("input_ids", "attention_mask")}
    return Network(pick, [padded(12, 7), padded(33), padded(5, 20, 9)], free)


def detr():
    from transformers import DetrForObjectDetection

    model = from_hub(DetrForObjectDetection, "facebook/detr-resnet-50", num_labels=91, init_std=0.08)
    if os.environ.get("HF_HUB_OFFLINE"):  # Seeded queries are too alike to find different things.
        model.model.query_position_embeddings.weight.normal_(0, 2)
        for name, parameter in model.model.decoder.named_parameters():
            parameter *= 5 if name.endswith(("q_proj.weight", "k_proj.weight")) else 1
    return Network(Call(model, lambda m, x: m(pixel_values=x).to_tuple()[:2]), [{"pixels": picture(1, 160, 224)}])


def whisper_encoder():
    from transformers import WhisperModel

    model = from_hub(WhisperModel, "openai/whisper-tiny").encoder
    return Network(Call(model, lambda m, x: m(x).last_hidden_state), [{"features": torch.randn(1, 80, 3000) / 2}])


def t5_encoder():
    from transformers import T5EncoderModel

    model = from_hub(T5EncoderModel, "google-t5/t5-small")
    if os.environ.get("HF_HUB_OFFLINE"):  # A seeded residual stream is small.
        model.encoder.block[4].layer[1].DenseReluDense.wo.weight *= 3e4
    # "translate English to German: The house is wonderful." Random tokens keep the trained stream small too.
    words = [13959, 1566, 12, 2968, 10, 37, 629, 19, 1627, 5]
    feeds = [{"input_ids": torch.tensor([[*ids, 1]])} for ids in (words, words + words[5:] * 6, words[5:])]
    return Network(Call(model, lambda m, ids: m(input_ids=ids).last_hidden_state), feeds, {"input_ids": {1: "tokens"}})


NETWORKS = {
    **{name: partial(classifier, name) for name in ("resnet18", "mobilenet_v2", "mobilenet_v3_small")},
    **{name: partial(ultralytics, f"{name}.yaml", 160) for name in ("yolov8n", "yolo11n", "yolo26n", "rtdetr-l")},
    "ssdlite": partial(torchvision_detector, "ssdlite320_mobilenet_v3_large", detections_per_img=12),
    "faster_rcnn": partial(torchvision_detector, "fasterrcnn_mobilenet_v3_large_320_fpn", box_detections_per_img=12),
    "roberta": roberta,
    "detr": detr,
    "t5_encoder": t5_encoder,
    "whisper_encoder": whisper_encoder,
}
# torch.export cannot trace the data-dependent shapes of their post-processing.
TORCHSCRIPT_ONLY = {"ssdlite", "faster_rcnn"}


def export(network, path, dynamo):
    names, inputs = list(network.feeds[0]), tuple(network.feeds[0].values())
    if not dynamo:
        options = {"opset_version": 17, "dynamic_axes": network.free_axes}
    else:
        options = {"dynamic_shapes": (tuple(network.free_axes.values()),)} if network.free_axes else {}
    module = copy.deepcopy(network.module).eval()  # Tracing leaves its own tensors in some modules' attributes.
    unfinished = path.with_suffix(".part")
    torch.onnx.export(module, inputs, unfinished, input_names=names, dynamo=dynamo, external_data=False, **options)
    unfinished.rename(path)


@torch.no_grad()
def make(folder, name):
    exporters = ["torchscript"] + ([] if name in TORCHSCRIPT_ONLY else ["dynamo"])
    missing = [exporter for exporter in exporters if not (folder / f"{name}.{exporter}.onnx").exists()]
    if not missing:
        return
    torch.manual_seed(0)
    network = NETWORKS[name]()
    for number, feed in enumerate(network.feeds):
        np.savez(folder / f"{name}.{number}.npz", **{key: value.numpy() for key, value in feed.items()})
    for exporter in missing:
        export(network, folder / f"{name}.{exporter}.onnx", exporter == "dynamo")


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[2:] or NETWORKS:
        make(target, wanted)
