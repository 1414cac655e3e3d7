"""A linear network is one layer."""

import numpy as np
import pytest

from tinygrad_edu import nn


@pytest.mark.parametrize("sizes", [[4, 3], [4, 6, 3], [4, 5, 2, 6, 3]])
@pytest.mark.parametrize("output", ["identity", "softmax"])
def test_one_layer_predicts_the_same(sizes, output):
    net, X = nn.MLP(sizes, "identity", output, seed=0), np.random.default_rng(0).normal(size=(9, 4))
    single = nn.collapse(net)
    assert single.sizes == [4, 3]
    assert np.linalg.matrix_rank(single.layers[0].weight.data) == min(sizes)
    np.testing.assert_allclose(single.predict(X), net.predict(X))


def test_other_networks_are_refused():
    with pytest.raises(ValueError, match="layer 2 has the activation tanh"):
        nn.collapse(nn.MLP([1, 1, 1, 1], ["identity", "tanh"]))
    with pytest.raises(TypeError, match="MLP"):
        nn.collapse(nn.Linear(1, 1))
