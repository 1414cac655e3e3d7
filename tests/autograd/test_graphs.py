"""Random graphs with shared nodes against HIPS autograd, and published numbers."""

import autograd
import autograd.numpy as anp
import numpy as np
from hypothesis import given, settings
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu.testing import expressions


@settings(max_examples=8 * settings().max_examples)
@given(expressions(max_steps=10))
def test_random_graphs_agree_with_hips_autograd(expression):
    xs = expression.inputs
    upstream = np.random.default_rng(0).normal(size=np.shape(expression(*xs)))
    leaves = [tg.Tensor(x, requires_grad=True) for x in xs]
    expression(*leaves).backward(upstream)

    def ours(*xs):
        return tg.sum(upstream * expression(*xs))

    def theirs(*xs):  # the second term gives every input a gradient, and a second one
        return anp.sum(upstream * expression.function(np=anp)(*xs)) + 0 * sum(
            anp.sum(x**3) for x in xs
        )

    for i, leaf in enumerate(leaves):
        grad = 0 if leaf.grad is None else leaf.grad
        assert_allclose(grad, autograd.grad(theirs, i)(*xs), rtol=1e-8, atol=1e-9)
    second = tg.grad(lambda *xs: tg.sum(tg.sin(tg.grad(ours)(*xs))))(*xs)
    expected = autograd.grad(lambda *xs: anp.sum(anp.sin(autograd.grad(theirs)(*xs))))(*xs)
    assert_allclose(second, expected, rtol=1e-6, atol=1e-7)


def test_the_sigmoid_neuron_of_the_cs231n_notes():
    w, x = tg.Tensor([2, -3, -3], requires_grad=True), tg.Tensor([-1, -2], requires_grad=True)
    y = tg.sigmoid(w[0] * x[0] + w[1] * x[1] + w[2])
    y.backward()
    assert round(y, 2) == 0.73
    assert w.grad.round(2).tolist() == [-0.20, -0.39, 0.20]
    assert x.grad.round(2).tolist() == [0.39, -0.59]
