from . import keywords
from .checks import check_conditions
from .files import SHORT_FOR, flatten, naming, read_document, read_flag, read_layer, user_path
from .imports import PASSED, find_algorithm, hook_functions, is_importable, with_module
from .inheritance import inherited_settings, passed_again
from .keywords import ENV_KEYWORD
from .measure_names import in_evaluation, info_key, require_episode_metric
from .migrations import completed, migrated, older_values
from .parsing import from_settings, parse_settings
from .preset_files import choose_preset, describe_presets, preset_layer
from .resolution import (
    amend,
    can_change_on_resume,
    given_settings,
    outdated_by,
    read_saved,
    read_settings,
    resolve,
    with_history,
)
from .run_config import (
    DEFAULT_AGENT,
    NO_PARENT,
    AdaptConfig,
    EvalConfig,
    RunConfig,
    schema,
    to_settings,
)
from .settling import settled
from .units import parse_bandwidth, parse_seconds
from .unknown_names import unknown_settings
from .values import Field, WhichPolicy, parse_value
from .wrappers import parse_wrappers
from .writing import settings_to_yaml, to_yaml

__all__ = [
    "DEFAULT_AGENT",
    "ENV_KEYWORD",
    "NO_PARENT",
    "PASSED",
    "SHORT_FOR",
    "AdaptConfig",
    "EvalConfig",
    "Field",
    "RunConfig",
    "WhichPolicy",
    "amend",
    "can_change_on_resume",
    "check_conditions",
    "choose_preset",
    "completed",
    "describe_presets",
    "find_algorithm",
    "flatten",
    "from_settings",
    "given_settings",
    "hook_functions",
    "in_evaluation",
    "info_key",
    "inherited_settings",
    "is_importable",
    "keywords",
    "migrated",
    "naming",
    "older_values",
    "outdated_by",
    "parse_bandwidth",
    "parse_seconds",
    "parse_settings",
    "parse_value",
    "parse_wrappers",
    "passed_again",
    "preset_layer",
    "read_document",
    "read_flag",
    "read_layer",
    "read_saved",
    "read_settings",
    "require_episode_metric",
    "resolve",
    "schema",
    "settings_to_yaml",
    "settled",
    "to_settings",
    "to_yaml",
    "unknown_settings",
    "user_path",
    "with_history",
    "with_module",
]
