"""Which settings give a result again, for the command that a report and a saved model show."""

from collections.abc import Mapping
from typing import Any

from enumsr.search.options import PLACEMENT
from enumsr.selection.findings import Findings


def replay_settings(
    result: Findings[Any], settings: Mapping[str, Any], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the settings that decide the result and differ from their defaults.

    The work that a timed or interrupted run has done becomes its budget.
    """
    if settings["time_limit"] or result.stop_reason == "interrupted":
        settings = {**settings, "budget": result.work or None, "time_limit": None}
    return {
        name: value
        for name, value in settings.items()
        if name not in PLACEMENT and value != defaults[name]
    }
