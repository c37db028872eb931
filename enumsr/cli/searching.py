"""What the searching commands do before and after their search."""

import json
import os
import shlex
import sys
from contextlib import ExitStack
from dataclasses import fields
from typing import Any, TypeVar

import click

from enumsr.cli.common import INTERRUPTED, prepare, printing
from enumsr.cli.display import print_result
from enumsr.cli.terminal import Progress
from enumsr.density.recording import Draws
from enumsr.dynamics.series import Series
from enumsr.fitting.likelihoods import Observations
from enumsr.io.models import AnyResult, Origin, save_model
from enumsr.report.replay import replay_settings
from enumsr.search.options import SearchOptions

AnyOptions = TypeVar("AnyOptions", bound=SearchOptions)


def options_from(kind: type[AnyOptions], settings: dict[str, Any]) -> AnyOptions:
    """Return the options of a search, from those of a command's settings that were given."""
    given = {field.name: settings.get(field.name) for field in fields(kind)}
    return kind(**{name: value for name, value in given.items() if value is not None})


def start(options: SearchOptions) -> Progress:
    """Prepare for a search, and return the display of its progress."""
    paths = click.get_current_context().params
    prepare(
        [paths["file"], paths.get("test")], [paths["output"], paths["report"], paths["checkpoint"]]
    )
    return Progress(options.limits)


def finish(result: AnyResult, data: Observations | Draws | Series) -> None:
    """Save, print and report a result. A full disk or a closed pipe costs only that output."""
    settings, command = click.get_current_context().params, _replay_command(result)
    with ExitStack() as last_to_first:
        if settings["report"] is not None:
            last_to_first.callback(_write_report, settings["report"], result, data, command)
        last_to_first.callback(_print, result, settings["as_json"], bool(settings["top"]))
        if settings["output"] is not None:
            origin = Origin(command, *[settings.get(name) for name in Origin._fields[1:]])
            save_model(result, settings["output"], origin)
    if result.stop_reason == "interrupted":
        sys.exit(INTERRUPTED)


@printing()
def _print(result: AnyResult, as_json: bool, with_ranking: bool) -> None:
    if as_json:
        click.echo(json.dumps(result.as_json(), indent=2))
    else:
        print_result(result, with_ranking)


def _write_report(*arguments: Any) -> None:
    from enumsr.report.page import write_report  # matplotlib is slow to import

    write_report(*arguments)


def _replay_command(result: AnyResult) -> str:
    """Return the current command, with only the options that decide its result."""
    context, skipped = click.get_current_context(), ("file", "output", "report", "as_json")
    options = {str(o.name): o for o in context.command.params if o.name not in skipped}
    settings = {name: context.params[name] for name in options}
    defaults = {name: option.get_default(context) for name, option in options.items()}
    words = ["enumsr", str(context.info_name), context.params["file"]]
    for name, value in replay_settings(result, settings, defaults).items():
        if isinstance(value, bool):
            words += options[name].opts if value else options[name].secondary_opts
        elif value is not None:
            for item in value if isinstance(value, tuple) else [value]:
                words += [options[name].opts[0], str(item)]
    # A file's name may hold bytes that are not text, and JSON and HTML cannot.
    return os.fsencode(shlex.join(words)).decode(errors="backslashreplace")
