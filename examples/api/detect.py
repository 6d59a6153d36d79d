"""python detect.py MODEL IMAGE: runs a detector's network on an array, then finds the objects in a picture."""

import sys

import numpy as np

import planish

model, image = sys.argv[1:]
engine = planish.load(model, tune="quick")
print(engine)

zeros = np.zeros(engine.report["tuned_shapes"][0], engine.inputs[0].dtype)
for name, array in engine.run({engine.inputs[0].name: zeros}).items():
    print(name, array.shape)

for found in engine.detect(image, conf=0.4):
    print(f"{found.label} {found.score:.2f} at {found.box[0]:.0f},{found.box[1]:.0f}")
