"""The public strategies, and `assert_gradients`."""

import importlib
import sys

import numpy as np
import pytest
from hypothesis import Phase, given, settings

import tinygrad_edu as tg
from tinygrad_edu import testing
from tinygrad_edu.testing import assert_gradients, tensors

cube = tg.primitive(lambda x: x**3, lambda g, y, x: 3 * g * x**2, name="cube")
slip = tg.primitive(lambda x: x**3, lambda g, y, x: 3 * g * x * np.abs(x), name="slip")
NAMES = {"np": np, "tg": tg, "cube": cube, "slip": slip}


@given(tensors())
def test_tensors_stay_off_kinks(x):
    assert x.requires_grad
    assert np.all((abs(x.data) > 0.1) & (abs(x.data) < 3))
    assert len(np.unique(x.data)) == x.size


@pytest.mark.parametrize(("low", "high"), [(0, 1e-9), (1e6, 1e6 + 1), (5, None), (None, -5)])
@pytest.mark.parametrize("shape", [2, (20, 30)])
def test_tensors_keep_their_bounds(low, high, shape):
    @settings(max_examples=3)
    @given(tensors(shape, min_value=low, max_value=high))
    def holds(x):
        assert x.shape == np.empty(shape).shape
        assert low is None or x.data.min() > low
        assert high is None or x.data.max() < high

    holds()


def test_bounds_in_the_wrong_order_are_refused():
    with pytest.raises(ValueError, match="min_value"):
        tensors(min_value=2, max_value=1)


@given(testing.broadcastable_tensors(3, dtype=np.float32))
def test_right_functions_pass_at_ties_and_poles(xs):
    assert {x.dtype for x in xs} == {np.dtype(np.float32)}
    assert_gradients(lambda a, b, c: tg.maximum(a, b) / (b - c), *xs)


@given(tensors(3))
def test_entries_outside_the_domain_are_left_out_under_hypothesis(x):
    assert_gradients(tg.log, x)


def test_elsewhere_a_point_outside_the_domain_fails():
    with pytest.raises(AssertionError, match="outside the domain"):
        assert_gradients(tg.log, [-1, 2])


def test_a_kink_hides_no_wrong_rule():
    assert_gradients(tg.relu, 0.0)
    with pytest.raises(AssertionError, match="wrong"):
        assert_gradients(tg.primitive(np.abs, lambda g, y, x: 2 * g * np.sign(x)), 0.0)


@pytest.mark.parametrize(
    ("strategy", "check", "longest"),
    [
        (tensors(), lambda x: assert_gradients(slip, x), 55),
        (testing.expressions(2, slip=slip), assert_gradients, 130),
    ],
)
def test_a_failure_shrinks_to_a_line_that_can_be_pasted(strategy, check, longest):
    @settings(max_examples=100, phases=[Phase.generate, Phase.shrink])
    @given(strategy)
    def holds(example):
        check(example)

    with pytest.raises(AssertionError, match="wrong") as failure:
        holds()
    line = str(failure.value).splitlines()[-1].strip()
    assert len(line) < longest
    with pytest.raises(AssertionError, match="wrong"):
        eval(line, NAMES)


@given(testing.expressions(cube=cube))
def test_expressions_have_right_gradients_and_print_as_code(expression):
    assert_gradients(expression, order=2)
    again = eval(repr(expression), NAMES)
    assert tg.sum(again(*again.inputs)) == tg.sum(expression(*expression.inputs))


@settings(max_examples=2 * settings().max_examples)
@given(testing.networks())
def test_networks_have_right_gradients_and_print_as_code(network):
    assert_gradients(network)
    again = eval(repr(network), NAMES)
    loss = getattr(tg.nn, network.loss)(network.net(network.X), network.T)
    assert again(*map(tg.Tensor, again.inputs)).item() == loss.item()


def test_a_missing_extra_is_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "hypothesis", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[testing\]"'):
        importlib.reload(testing)
