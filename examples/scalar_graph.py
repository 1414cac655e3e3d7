"""The chain rule on single numbers: one sigmoid neuron, node by node.

The numbers are those of the example in Stanford's CS231n notes. Writes scalar_graph.svg.
"""

import tinygrad_edu as tg


def leaf(name, value):
    return tg.Tensor(value, requires_grad=True, name=name)


w0, w1, w2 = leaf("w0", 2.0), leaf("w1", -3.0), leaf("w2", -3.0)
x0, x1 = leaf("x0", -1.0), leaf("x1", -2.0)

z = w0 * x0 + w1 * x1 + w2
y = z.sigmoid()
z.name, y.name = "z", "y"
y.backward()

print(f"y = {y:.2f}")
print(f"dy/dz = {z.grad:.2f}, and y(1 - y) = {y * (1 - y):.2f}")
for tensor in w0, w1, w2, x0, x1:
    print(f"dy/d{tensor.name} = {tensor.grad:.2f}")

print(tg.viz.explain(y))
tg.viz.draw(y).save("scalar_graph.svg")
