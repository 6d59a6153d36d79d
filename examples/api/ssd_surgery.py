"""Gives a TensorFlow SSD a float input, and EfficientNMS_TRT in place of its NMS loop: ssd_surgery.py IN OUT"""

import sys

import numpy as np

import planish

graph = planish.Graph(sys.argv[1])
graph.edit(input_type={"image_tensor:0": "float32"})

# The loop clips the boxes to the picture before it suppresses them.
graph.add("Clip", ["Postprocessor/Reshape_2:0", np.float32(0), np.float32(1)], "clipped")
graph.add(
    "TRT.EfficientNMS_TRT",
    ["clipped", "Postprocessor/convert_scores:0"],
    ["count", "detection_boxes:0", "detection_scores:0", "class"],
    plugin_version="1",
    score_threshold=1e-8,
    iou_threshold=0.6,
    max_output_boxes=100,
    background_class=-1,
    score_activation=0,
    box_coding=0,
)
# TensorFlow gives floats, and counts its classes from 1.
graph.add("Cast", ["class"], "class", to=1)
graph.add("Add", ["class", np.float32(1)], "detection_classes:0")
graph.add("Cast", ["count"], "count", to=1)
graph.add("Reshape", ["count", np.array([-1])], "num_detections:0")

graph.cleanup()
graph.save(sys.argv[2])
