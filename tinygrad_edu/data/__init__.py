"""Data sets to practise on, and the steps that prepare data for a model."""

from tinygrad_edu.data.basis import gaussian_basis, polynomial_basis
from tinygrad_edu.data.datasets import CourseData, blobs, in3050, noisy_cubic, xor
from tinygrad_edu.data.preparation import StandardScaler, one_hot, split

__all__ = [
    "CourseData",
    "StandardScaler",
    "blobs",
    "gaussian_basis",
    "in3050",
    "noisy_cubic",
    "one_hot",
    "polynomial_basis",
    "split",
    "xor",
]
