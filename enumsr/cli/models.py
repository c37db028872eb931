"""The commands that use a saved model."""

import click

from enumsr.cli.common import notify, print_csv
from enumsr.errors import InputError

_MOST_DRAWS = 20_000_000


@click.command()
@click.argument("model")
@click.argument("file")
def predict(model: str, file: str) -> None:
    """Print MODEL's predictions, or log densities, for the rows of FILE, as CSV."""
    import numpy as np

    from enumsr import storage
    from enumsr.cli.selection import select_inputs
    from enumsr.cli.tables import read_table

    saved = storage.read(model)
    result = saved.result
    columns = select_inputs(
        read_table(file, notify), list(result.variables.values()), result.columns_used
    )
    missing = np.isnan(columns).any(axis=0)
    values = np.where(missing, np.nan, result.predict(columns))
    if missing.any():
        notify(f"{missing.sum()} row(s) have a missing value, and get nan.")
    if undefined := int(np.isnan(values).sum() - missing.sum()):
        notify(f"The formula is undefined on {undefined} row(s), which get nan.")
    print_csv([saved.fit.target or "prediction" if saved.fit else "log_density"], values[None])


@click.command()
@click.argument("model")
@click.option(
    "-n",
    "count",
    type=click.IntRange(1, _MOST_DRAWS),
    default=1000,
    help="How many. Default: 1000.",
)
@click.option("--seed", type=click.IntRange(min=0), default=0, help="Of the draws. Default: 0.")
def sample(model: str, count: int, seed: int) -> None:
    """Print draws from the density in MODEL, as CSV."""
    import numpy as np

    from enumsr import storage

    result = storage.read(model).density
    if result is None:
        raise InputError(f"'{model}' holds a fit. Only a density has draws: see `enumsr density`")
    print_csv(list(result.variables.values()), result.sample(count, np.random.default_rng(seed)))
