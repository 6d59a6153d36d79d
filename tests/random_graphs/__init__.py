"""Seeded random ONNX graphs, made to trip up fusion and memory planning. A seed always gives the same graph."""

from . import motifs, quantised
from .builder import Builder
from .model import Model


def generate(seed, is_quantised=False):
    """Odd seeds give dynamic models."""
    g = Builder(seed, dynamic=seed % 2 == 1)
    tips = [g.first_input()]
    wanted = g.between(3, 8)
    while len(tips) <= wanted:
        # Any earlier tensor may get another reader, however deep inside a motif it lies.
        x = g.choose(g.pool) if g.chance(0.3) else tips[-1]
        tips += g.attempt(g.weighted((quantised if is_quantised else motifs).MOTIFS), x)

    read = {operand for tip in tips for tensor in tip.ancestry() for operand in tensor.operands}
    ends = [tip for tip in tips[1:] if tip not in read]
    # A result that nobody asked for, and intermediates that are asked for.
    dead = [ends.pop(0)] if len(ends) > 2 and g.chance(0.3) else []
    inner = [tensor for tensor in g.pool if tensor in read and tensor.node]
    outputs = ends + [g.choose(inner) for _ in range(g.choose([0, 0, 1, 2, 4]) if inner else 0)]
    if g.chance(0.1):
        outputs.append(g.Identity(g.choose([tips[0], *outputs])))
    g.random.shuffle(outputs)
    return Model(list(dict.fromkeys(outputs)), dead)
