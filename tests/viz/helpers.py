"""Published examples, and readers of pictures and formulas that know nothing of the package."""

import re
import xml.etree.ElementTree as ET

import numpy as np

import tinygrad_edu as tg

SVG = "{http://www.w3.org/2000/svg}"
AWKWARD_NAMES = [
    'say "hi" it\'s',
    "back\\slash \\N \\\\ \\n\\",
    "{a|b} [c]",
    "<b>bold</b> &amp; -->",
    "$x^2$ $title",
    "two\nlines",
    "</script><script>window.ran = 1</script>",
    "_δ₁ η",
]

# University of Oslo, IN3050, weekly exercise 8 (2024).
X, T, LR = -2.5, 60.61355120176822, 0.01
OSLO = {
    "L": 1776.08989888,
    "δ(z₁)": -59.60016609,
    "δ(h₁)": -5.85505154,
    "δ(h₂)": 0.97557118,
    "δ(h₃)": -4.01432491,
    "new w₀₁": 5.40399834,
    "new w₁₁": 3.57580009,
    "new w₂₁": -2.99673016,
    "new w₃₁": 4.78628534,
}


def oslo_network():
    V, W = [[0.4, 0.2, 0.9], [-1.5, 2, -2]], [[6], [3], [-3], [4.2]]
    return tg.nn.MLP.from_matrices([V, W], bias_input=-1)


def leaf(value, name=None):
    return tg.Tensor(value, requires_grad=True, name=name)


def groups(picture, kind):
    """The SVG's nodes, edges or clusters."""
    return [g for g in ET.fromstring(picture.svg()).iter(f"{SVG}g") if g.get("class") == kind]


def texts(element):
    if hasattr(element, "svg"):
        element = ET.fromstring(element.svg())
    return [text.text.replace("\xa0", " ") for text in element.iter(f"{SVG}text")]


def cards(picture):
    """Each node's texts, by the first of them."""
    return {words[0]: words[1:] for words in map(texts, groups(picture, "node"))}


def equations(walkthrough):
    """The equations by name. Of two with one name, the first is kept."""
    return {e.name: e for step in walkthrough.steps[::-1] for e in step.equations}


def evaluate(numbers, **known):
    """What a student with a calculator gets from a formula with the numbers put in."""
    code = re.sub(r"\[([^][]* > [^][]*)\]", r"(\1)", numbers).replace(", else", " else")
    code = re.sub(r"\[\[.*?\]\]|\[[^][:]*\]", lambda match: f"array({match[0]})", code)
    spellings = {"−": "-", "·": "*", "⊙": "*", "½": "0.5", "²": "**2", "³": "**3", "^": "**"}
    spellings |= {"≥": ">=", "≠": "!=", "ᵀ": ".T"}
    names = {"ln": np.log, "max": max, "π": np.pi, "Σ": np.sum}
    names |= dict.fromkeys(["σ", "sigmoid"], lambda z: 1 / (1 + np.exp(-z)))
    names["softmax"] = lambda z, axis=-1: np.exp(z) / np.exp(z).sum(axis, keepdims=True)
    return eval(code.translate(str.maketrans(spellings)), {**vars(np), **names, **known})
