import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import multivariate_normal, norm
from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from tinygrad_edu.data import blobs, in3050
from tinygrad_edu.decision import GaussianClassifier, beta_ml, decide

X, T = blobs([30, 50, 20], centers=3, std=[1, 3, 2], seed=0)
both_kinds = pytest.mark.parametrize("covariance", ["full", "shared"])


def test_say_cancer_above_one_in_1001():
    # The loss matrix of M. Chiarandini, DM825 lecture 5, University of Southern Denmark.
    p = np.array([1 / 1000, 1 / 1002])
    decision = decide(np.column_stack([p, 1 - p]), [[0, 1000], [1, 0]])
    assert decision.classes.tolist() == [0, 1]
    assert_allclose(decision.expected_loss, [999 / 1000, 1000 / 1002])
    assert not decision.rejected.any()


def test_the_default_loss_counts_mistakes():
    p = np.random.default_rng(0).dirichlet(np.ones(4), 30)
    for decision in (decide(p), decide(p, 1 - np.eye(4))):
        assert_array_equal(decision.classes, p.argmax(axis=1))
        assert_allclose(decision.expected_loss, 1 - p.max(axis=1))


@pytest.mark.parametrize("loss_matrix", [None, [[0, 1000], [1, 0]]])
def test_reject_at_or_below_the_threshold(loss_matrix):
    decision = decide([[0.5, 0.5], [0.2, 0.8], [0.19, 0.81]], loss_matrix, reject_threshold=0.8)
    assert decision.rejected.tolist() == [True, True, False]


def test_a_flat_vector_is_one_item_and_a_column_is_class_one():
    assert decide([0.2, 0.8]).classes.tolist() == [1]
    assert decide([[0.2], [0.8]]).classes.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: decide([[0.5, 0.5], [2, -1]]), r"\[0, 1\], but row 1"),
        (lambda: decide([0.9, 0.8, 0.1]), "sums to 1.8.*column"),
        (lambda: decide([0.5, np.nan]), "missing"),
        (lambda: decide([0.5, 0.5], np.eye(3)), r"shape \(2, 2\)"),
        (lambda: decide([0.5, 0.5], reject_threshold=80), "reject_threshold"),
        (lambda: beta_ml([[1, 2]], [[1], [2]]), "shape"),
        (lambda: GaussianClassifier("round"), "covariance"),
        (lambda: GaussianClassifier(priors=[0.5, 0.5]).fit(X, T), "3 positive numbers"),
        (lambda: GaussianClassifier().fit(X, T[1:]), "lengths"),
        (lambda: GaussianClassifier().predict(X), "not fitted"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("priors", [None, [0.1, 0.1, 0.8]])
def test_posteriors_follow_bayes_rule(priors):
    densities = [
        multivariate_normal(X[k == T].mean(axis=0), np.cov(X[k == T].T, bias=True)).pdf(X)
        for k in range(3)
    ]
    joint = np.transpose(densities) * (priors or [0.3, 0.5, 0.2])
    posteriors = GaussianClassifier(priors=priors).fit(X, T).predict_proba(X)
    assert_allclose(posteriors, joint / joint.sum(axis=1, keepdims=True))


def test_a_shared_covariance_is_linear_discriminant_analysis():
    expected = LinearDiscriminantAnalysis(solver="lsqr").fit(X, T).predict_proba(X)
    assert_allclose(GaussianClassifier("shared").fit(X, T).predict_proba(X), expected)


@both_kinds
def test_units_and_redundant_features_change_nothing(covariance):
    messy = np.column_stack([X * [1e-9, 1e9], X.sum(axis=1), X[:, 0], np.full(len(X), 0.1)])
    expected = GaussianClassifier(covariance).fit(X, T).predict_proba(X)
    posteriors = GaussianClassifier(covariance).fit(messy, T).predict_proba(messy)
    assert_allclose(posteriors, expected, atol=1e-7)


@both_kinds
def test_one_item_per_class_gives_the_nearest(covariance):
    model = GaussianClassifier(covariance).fit([[0, 0], [1, 1]], ["a", "b"])
    assert model.predict([[0.2, 0.3], [0.9, 0.6]]).tolist() == ["a", "b"]
    assert model.predict_proba([1e6, 1e6]).tolist() == [[0, 1]]


def test_a_narrow_class_inside_a_wide_one_keeps_its_width():
    model = GaussianClassifier().fit([-1e-5, 1e-5, -1, 1], [0, 0, 1, 1])
    narrow, wide = norm.pdf(5e-5, scale=[1e-5, 1])
    assert model.predict_proba([5e-5])[0, 0] == pytest.approx(narrow / (narrow + wide))


@both_kinds
def test_digits_whose_covariances_are_all_singular(covariance):
    images, digits = load_digits(return_X_y=True)
    model = GaussianClassifier(covariance).fit(images[:1200], digits[:1200])
    assert np.mean(model.predict(images[1200:]) == digits[1200:]) > 0.9


def test_the_course_data_reach_the_bayes_classifiers_accuracy():
    data = in3050(2024)
    predicted = GaussianClassifier().fit(data.X_train, data.t_train).predict(data.X_val)
    assert np.mean(predicted == data.t_val) == pytest.approx(0.880, abs=0.01)


def test_beta_ml_is_one_over_the_mean_squared_residual():
    assert beta_ml([[1, 2], [3, 4]], [[0, 2], [3, 1]]) == pytest.approx(4 / 10)
    assert beta_ml([[1], [2]], [1, 2]) == np.inf
