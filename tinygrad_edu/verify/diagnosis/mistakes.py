"""The mistakes of hand-written backprop, each as a small variation on the closed forms.

`scale` and `sign` are factors, which `search` fits. Gradients carried from one call to the next
are found in `probes`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from tinygrad_edu.inputs import Array
from tinygrad_edu.verify.closed_forms import (
    HIDDEN,
    OUTPUT_DELTAS,
    backprop,
    softmax,
    total,
    with_bias,
)
from tinygrad_edu.verify.diagnosis.replay import Layer, Step, Variation
from tinygrad_edu.verify.diagnosis.student import Student

Slope = Callable[[Array, Array], Array]
WRONG_DELTA, ARGUMENT = "wrong_output_delta", "derivative_argument"
GRADIENT = "gradient = Σ_items input × δ"


def variations(student: Student, layer: int) -> list[Variation]:
    """Every known way to get the gradient of this layer's ordinary weights wrong."""
    return [*_deltas(student, layer), *_outer_products(student, layer), *_LOST_ITEMS]


def _deltas(student: Student, layer: int) -> list[Variation]:
    if layer == len(student.hidden):
        return list(_output_deltas(student))
    return [*_hidden_deltas(student, layer), too_early(student, layer, student.lr or 0)]


def _wrong_slopes(name: str, of_another: str) -> Iterator[tuple[tuple[str, ...], str, Slope]]:
    """(mistakes, text, slope) for what stands in place of g'(h) of the activation `name`."""

    def forms(other: str) -> list[tuple[bool, str, Slope]]:
        g, slope, formula, _ = HIDDEN[other]
        return [
            (False, formula, slope),
            (False, f"{other}'(h)", lambda h, a: slope(h, g(h))),
            (True, f"{other}'(a)", lambda h, a: slope(a, g(a))),
            (True, re.sub(r"\ba\b", "h", formula), lambda h, a: slope(h, h)),
        ]

    found = [
        ((of_another,) * (other != name) + (ARGUMENT,) * misplaced, text, slope)
        for other in sorted(HIDDEN, key=lambda other: other != "identity")
        for misplaced, text, slope in forms(other)
    ]
    # Many forms are the same function, such as [h > 0] and [a > 0]: keep the mildest name.
    h, seen = np.linspace(-2, 2, 6), set()
    a = softmax(h) if name == "softmax" else HIDDEN[name].function(h)
    for mistakes, text, slope in sorted(found, key=lambda form: len(form[0])):
        values = tuple(slope(h, a))
        if mistakes and values not in seen:
            yield mistakes, text, slope
        seen.add(values)


def _loss_slope(loss: str) -> Callable[[Layer], Array]:
    """dL/dy."""
    if loss == "binary_cross_entropy":
        return lambda my: (my["a"] - my.case.T) / (my["a"] * (1 - my["a"]))
    if loss == "cross_entropy":
        return lambda my: -my.case.T / my["a"]
    on_identity = OUTPUT_DELTAS[loss, "identity"].compute
    return lambda my: on_identity(my["a"], my["a"], my.case.T, my.case.precision)


def _output_deltas(student: Student) -> Iterator[Variation]:
    """δ_o as dL/dy of any loss, times the slope of any activation at any argument."""
    loss, output = student.loss, student.output
    should = f"δ_o = {OUTPUT_DELTAS[loss, output].formula}"
    squares = loss in ("squared_error", "mean_squared_error", "gaussian_nll")
    errors = {
        loss if squares else "squared_error": "(y − t)",
        "binary_cross_entropy": "(y − t)/(y(1 − y))",
        "cross_entropy": "(−t/y)",
    }
    errors.setdefault(loss, "dL/dy")

    def vary(mistakes: tuple[str, ...], of_loss: str, text: str, slope: Slope) -> Variation:
        error, text = _loss_slope(of_loss), re.sub(r"\ba\b", "y", re.sub(r"\bh\b", "z", text))
        seems = f"δ_o = {errors.get(of_loss, '(y − t)')} ⊙ {_grouped(text)}".removesuffix(" ⊙ 1")
        steps: dict[str, Step] = {"delta": lambda my: error(my) * slope(my["h"], my["a"])}
        return Variation(tuple(dict.fromkeys(mistakes)), seems, should, steps)

    def through_softmax(of_loss: str) -> Variation:
        error = _loss_slope(of_loss)
        seems = f"δ_o = y (e − Σ e y), with e = {errors[of_loss]}"
        steps: dict[str, Step] = {
            "delta": lambda my: my["a"] * (error(my) - total(error(my) * my["a"]))
        }
        return Variation((WRONG_DELTA,), seems, should, steps)

    if output != "identity":
        yield vary((WRONG_DELTA,), "squared_error", "1", HIDDEN["identity"].slope)
    for other in errors:
        if other != loss and output == "softmax":
            yield through_softmax(other)
        elif other != loss:
            yield vary((WRONG_DELTA,), other, HIDDEN[output].formula, HIDDEN[output].slope)
        for mistakes, text, slope in _wrong_slopes(output, WRONG_DELTA):
            elementwise = output == "softmax" and ("(1 − " in text or text.startswith("sigmoid"))
            if other != loss or not elementwise:
                yield vary((WRONG_DELTA,) * (other != loss) + mistakes, other, text, slope)
            if elementwise and other in (loss, "squared_error"):
                yield vary(("softmax_elementwise", *mistakes[1:]), other, text, slope)

    # Only the output layer's own gradient is wrong: the right delta goes back.
    for wrong in (np.ones_like, lambda y: y * (1 - y)) if student.hidden else ():
        yield _only_in_gradient(wrong, should)


def _only_in_gradient(slope: Callable[[Array], Array], should: str) -> Variation:
    seems = "δ_o = y − t" if slope is np.ones_like else "δ_o = (y − t) y (1 − y)"
    steps: dict[str, Step] = {"counted": lambda my: (my["a"] - my.case.T) * slope(my["a"])}
    return Variation((WRONG_DELTA,), f"{seems}, in this layer's gradient only", should, steps)


def _grouped(formula: str) -> str:
    return f"({formula})" if formula.startswith("1 ") else formula


def _hidden_formula(
    student: Student, layer: int, slope: str = "", sent: str = "", matrix: str = "Wᵀ"
) -> str:
    slope = _grouped(slope or HIDDEN[student.hidden[layer]].formula)
    sent = sent or ("δ_o" if layer + 1 == len(student.hidden) else "δ_next")
    return f"δ_h = {slope} ⊙ ({sent} {matrix})"


def too_early(student: Student, layer: int, rate: float) -> Variation:
    """The layer above has already taken a step of this size along the student's own gradient."""
    return Variation(
        ("updated_too_early",),
        _hidden_formula(student, layer, matrix="W_newᵀ"),
        _hidden_formula(student, layer),
        {"W": lambda my: _moved(my, layer + 1, rate)},
    )


def _moved(my: Layer, layer: int, rate: float) -> Array:
    return np.asarray(my.case.matrices[layer] - rate * my.probe.repeats[1][layer])


def _hidden_deltas(student: Student, layer: int) -> Iterator[Variation]:
    should = _hidden_formula(student, layer)

    def vary(mistake: str, steps: dict[str, Step], note: str = "", **parts: str) -> Variation:
        return Variation((mistake,), _hidden_formula(student, layer, **parts) + note, should, steps)

    def with_slope(mistakes: tuple[str, ...], text: str, slope: Slope) -> Variation:
        seems = _hidden_formula(student, layer, slope=text)
        return Variation(mistakes, seems, should, {"slope": lambda my: slope(my["h"], my["a"])})

    for form in _wrong_slopes(student.hidden[layer], "hidden_derivative"):
        yield with_slope(*form)

    if layer + 1 == len(student.hidden):
        loss_slope = _loss_slope(student.loss)
        yield vary("raw_error", {"sent": lambda my: my.above["a"] - my.case.T}, sent="(y − t)")
        yield vary("raw_error", {"sent": lambda my: loss_slope(my.above)}, sent="dL/dy")
    else:
        yield vary("raw_error", {"sent": lambda my: my.above["error"]}, sent="dL/da_next")

    def wrong_end(my: Layer) -> Array:
        columns = student.to_own_layout(np.arange(len(my["W"])))
        return columns[1:] if student.bias_row == "last" else columns[:-1]

    def shifted(values: str) -> Step:
        return lambda my: with_bias(getattr(my.right, values)[layer], student.bias_input)[
            :, wrong_end(my)
        ]

    both = {"h": shifted("sums"), "a": shifted("activations")}
    g = HIDDEN[student.hidden[layer]].function
    from_sums: dict[str, Step] = {"h": shifted("sums"), "a": lambda my: g(my["h"])}
    dropped = f", without the {'first' if student.bias_row == 'last' else 'last'} column of"
    yield vary("bias_column", {"kept": wrong_end}, f"{dropped} δWᵀ")
    yield vary("bias_column", {"kept": wrong_end, **both}, f"{dropped} the product")
    yield vary("bias_column", {"kept": wrong_end, **from_sums}, f"{dropped} the product")
    yield vary("bias_column", both, f"{dropped} the activations")

    def untransposed(my: Layer) -> Array | None:
        W = my["W"][my["kept"]]
        return my["sent"] @ W if len(W) == len(W.T) else None

    def untransposed_with_bias_row(my: Layer) -> Array | None:
        W = student.to_own_layout(my["W"])
        if len(W) != len(W.T):
            return None
        return student.from_own_layout(my["sent"] @ W, axis=1)[:, my["kept"]]

    def reshaped(my: Layer) -> Array:
        return np.asarray(my["sent"] @ my["W"][my["kept"]].reshape(len(my["W"].T), -1))

    yield vary("transpose", {"error": untransposed}, matrix="W")
    yield vary("transpose", {"error": untransposed_with_bias_row}, matrix="W")
    yield vary("transpose", {"error": reshaped}, matrix="W.reshape(...)")

    def from_new_pass(my: Layer) -> Array:
        moved = [_moved(my, i, (student.lr or 0) * (i > layer)) for i in range(len(my.right.sums))]
        return backprop(replace(my.case, matrices=moved)).deltas[layer]

    if student.lr is not None:
        note = ", after a new forward pass"
        yield vary("updated_too_early", {"delta": from_new_pass}, note, matrix="W_newᵀ")


def _outer_products(student: Student, layer: int) -> Iterator[Variation]:
    """Another of the pass's arrays in place of the layer's input."""

    def vary(
        text: str, pick: Callable[[Layer], Array], also: tuple[str, ...] = ()
    ) -> list[Variation]:
        def extended(my: Layer) -> Array | None:
            values = _widened(pick(my), len(my.case.matrices[layer]) - 1)
            return None if values is None else with_bias(values, student.bias_input)

        def bare(my: Layer) -> Array | None:
            values = _widened(pick(my), len(my.case.matrices[layer]))
            return None if values is None else student.from_own_layout(values, axis=1)

        seems = GRADIENT.replace("input", text)
        should = f"{GRADIENT}, where the input is {'a' if layer else 'x'}"
        mistakes = ("outer_product", *also)
        return [
            Variation(mistakes, seems, should, {"input": step}, two_deltas=text.startswith("δ"))
            for step in (extended, bare)
        ]

    def delta_below(*wrong: Variation) -> Callable[[Layer], Array]:
        return lambda my: Layer(my.probe, layer - 1, my, wrong)["delta"]

    yield from vary("y", lambda my: my.right.activations[-1])
    yield from vary("z", lambda my: my.right.sums[-1])
    yield from vary("δ", lambda my: my["delta"])
    if layer < len(student.hidden):
        yield from vary("(this layer's own a)", lambda my: my["a"])
        yield from vary("(this layer's own h)", lambda my: my["h"])
        yield from vary("δ_next", lambda my: my.above["delta"])
    if layer > 0:
        yield from vary("h", lambda my: my.right.sums[layer - 1])
        yield from vary("x", lambda my: my.case.X)
        yield from vary("δ_h", delta_below())
        for wrong in _deltas(student, layer - 1):
            yield vary("δ_h", delta_below(wrong), wrong.mistakes)[0]


def _widened(rows: Array, width: int) -> Array | None:
    """`rows` as NumPy would broadcast them to this width, or None where it would raise."""
    return np.broadcast_to(rows, (len(rows), width)) if rows.shape[1] in (1, width) else None


def _last_item(my: Layer) -> Array:
    return np.concatenate([0 * my["delta"][:-1], my["delta"][-1:]])


def _lost_items(seems: str, steps: dict[str, Step]) -> Variation:
    return Variation(("stale_gradient",), f"gradient = {seems}", GRADIENT, steps)


_LOST_ITEMS = [
    _lost_items("input × δ of the last item alone", {"counted": _last_item}),
    _lost_items(
        "input × δ of the last item alone, except in the bias row",
        {"counted": _last_item, "bias terms": lambda my: my["input"][:, :1] * my["delta"]},
    ),
    _lost_items(
        "Σ_items (input × δ of this item and of all earlier ones)",
        {"counted": lambda my: np.arange(len(my.case.X), 0, -1)[:, None] * my["delta"]},
    ),
]

BIAS_ROW = "bias input × Σ_items δ"


def _reduction(text: str, reduce: Callable[[Array], Array]) -> Variation:
    def step(my: Layer) -> Array | None:
        return _widened(np.atleast_2d(reduce(my["bias terms"])), my["delta"].shape[1])

    return Variation(("bias",), f"bias input × {text}", BIAS_ROW, {"bias": step})


# A frozen bias row, a wrong sign and a mean for a sum are factors on these or on the right row.
BIAS_REDUCTIONS = [
    _reduction("Σ_items Σ_nodes δ", np.sum),
    _reduction("Σ_items mean_nodes δ", lambda terms: terms.mean(axis=1).sum()),
    _reduction("δ of the last item", lambda terms: terms[-1]),
    _reduction("δ of the first item", lambda terms: terms[0]),
    _reduction("Σ_nodes δ", lambda terms: terms.sum(axis=1)),
]
