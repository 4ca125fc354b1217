from . import keywords
from .files import SHORT_FOR, flatten, naming, read_document, read_flag, read_layer, user_path
from .imports import PASSED, find_algorithm, is_importable, with_module
from .parsing import from_settings, parse_settings
from .preset_files import describe_presets
from .resolution import (
    amend,
    can_change_on_resume,
    completed,
    given_settings,
    older_values,
    read_saved,
    read_settings,
    resolve,
)
from .run_config import DEFAULT_AGENT, AdaptConfig, EvalConfig, RunConfig, schema, to_settings
from .units import parse_bandwidth, parse_seconds
from .values import Field, parse_value
from .writing import to_yaml

__all__ = [
    "DEFAULT_AGENT",
    "PASSED",
    "SHORT_FOR",
    "AdaptConfig",
    "EvalConfig",
    "Field",
    "RunConfig",
    "amend",
    "can_change_on_resume",
    "completed",
    "describe_presets",
    "find_algorithm",
    "flatten",
    "from_settings",
    "given_settings",
    "is_importable",
    "keywords",
    "naming",
    "older_values",
    "parse_bandwidth",
    "parse_seconds",
    "parse_settings",
    "parse_value",
    "read_document",
    "read_flag",
    "read_layer",
    "read_saved",
    "read_settings",
    "resolve",
    "schema",
    "to_settings",
    "to_yaml",
    "user_path",
    "with_module",
]
