from .evaluator import EvaluationRules, Evaluator, means_of
from .validation import Validation

__all__ = ["EvaluationRules", "Evaluator", "Validation", "means_of"]
