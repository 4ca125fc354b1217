from .evaluator import EvaluationRules, Evaluator
from .validation import Validation

__all__ = ["EvaluationRules", "Evaluator", "Validation"]
