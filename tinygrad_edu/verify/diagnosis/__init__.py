"""Name the mistake in hand-written backprop."""

from tinygrad_edu.verify.diagnosis.checks import check_backprop, check_step
from tinygrad_edu.verify.diagnosis.diagnose import Diagnosis

__all__ = ["Diagnosis", "check_backprop", "check_step"]
