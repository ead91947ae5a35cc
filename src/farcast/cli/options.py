"""The flags that commands share."""

import functools
import inspect
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Flags = dict[str, Any]
Data = Annotated[
    str,
    Argument(
        help="A CSV, TSV, Parquet or Excel file, a folder of Parquet files, or - for standard input.",
        show_default=False,
    ),
]
ModelFile = Annotated[Path, Argument(help="A file that `farcast fit` wrote.", show_default=False)]
Horizon = Annotated[str, Option("--horizon", "-H", help='Steps, or a span such as "4 weeks".', show_default=False)]
Models = Annotated[
    list[str] | None,
    Option(
        "--model",
        "-m",
        help="auto (the default), best, zero-shot, ridge, naive, seasonal-naive, theta, ets, boosted, tcn, informer, aosnet, "
        "nhits, kan, chronos-2 or chronos-3, with any settings as in tcn:lookback=96,tune=4. Repeat it for an ensemble.",
    ),
]
OUTPUTS = "Where the results go"


def destination(text: str, *names: str) -> Any:
    return Option(*names, help=text, rich_help_panel=OUTPUTS, show_default=False)


Output = Annotated[Path | None, destination("A .csv, .tsv, .parquet, .json or .xlsx file.", "--output", "-o")]
Table = Annotated[
    Path | None,
    destination(
        "A .csv, .tsv, .parquet, .json or .xlsx file, or with no suffix a folder of Parquet parts.", "--output", "-o"
    ),
]
Plot = Annotated[Path | None, destination("Draw a picture: a .png, .svg or .pdf file.")]
Report = Annotated[Path | None, destination("Write a report: one .html page that works offline.")]
Future = Annotated[
    str | None,
    Option(help="A file with the future values of the --known columns.", rich_help_panel="Other things that matter"),
]
Level = Annotated[list[float] | None, Option(help="An interval's coverage in percent; repeat it. Default: 80 and 95.")]
By = Annotated[
    list[str] | None,
    Option(
        help="Add a total for each value of these columns, as in state or state,purpose; repeat it for more levels. "
        "total gives the grand total alone.",
        rich_help_panel="Totals, peaks and lead times",
    ),
]
Paths = Annotated[
    int | None,
    Option(
        help="Give this many joint sample paths, in place of the forecast and its intervals.",
        rich_help_panel="What the forecast holds",
    ),
]
Json = Annotated[bool, destination("Write a summary for scripts to standard output.", "--json")]

_NAMES = list[str] | None
ROLES = {
    "time": (_NAMES, "The time column; twice for a date and a time of day."),
    "target": (_NAMES, "The column to forecast; repeat it for several."),
    "id": (_NAMES, "The column that tells series apart; repeat it for several."),
    "no_id": (bool, "No column tells series apart."),
}
COVARIATES = {
    "known": (_NAMES, "A column whose future values you have, such as a price or a weather forecast; repeat it."),
    "past": (_NAMES, "A column that you have only for the past; repeat it."),
    "static": (_NAMES, "A column that is fixed for each series, such as a store's size; repeat it."),
    "holidays": (_NAMES, "Use the public holidays of a country or region, such as KR or US-CA; repeat it for several."),
    "events": (str | None, "A table of your own events: name and date, and optionally end, before, after and ids."),
}
TIME = {
    "freq": (str | None, "The step, such as h, D or 15min. With --aggregate, resample to it."),
    "season": (list[int] | None, "A cycle's length in steps; 1 for none."),
    "aggregate": (str | None, "sum, mean, max, min or last, for several rows in one period."),
    "gaps": (str | None, "zero or missing: what a period with no row means."),
    "blank_end": (str | None, "future (the default) or gap: what blank rows after the last value are."),
}
SPELLING = {
    "missing": (_NAMES, "A value that marks a missing one, such as -200."),
    "date_order": (str | None, "dmy, mdy or ymd."),
    "timezone": (str | None, "The zone that times are in, or are to be converted to."),
    "unix": (str | None, "s, ms, us or ns, if whole-number time is Unix time."),
    "decimal": (str | None, "The decimal mark: . or ,"),
    "sheet": (str | None, "The workbook's sheet."),
    "encoding": (str | None, "The text's encoding, such as cp1252."),
}
RISK = {
    "reject": (float | None, "Add risk and reject columns, and flag about this share of forecasts, such as 0.2."),
    "max_error": (float | None, "Flag the fewest forecasts that leave the rest this mean sMAPE, at 90% confidence."),
    "rank": (str | None, "Rank errors among all series (all, the default), or within each (series)."),
    "descriptors": (
        str | None,
        "What the risk model reads: forecast (the default); or the lags alone, as native or tsfel.",
    ),
}
FITTING = {
    "clip_outliers": (bool, "Keep spikes out of training and out of the model's input."),
    "floor": (str | None, "The least value: a number, a known column or none. Default: 0 if never negative."),
    "cap": (str | None, "The greatest value: a number or a known column."),
    "time_limit": (float | None, "Seconds after which to stop searching and use the best so far."),
    "seed": (int | None, "For the models that draw random numbers. Default: 0."),
}
COLUMNS = {
    "level": (list[float] | None, "An interval's coverage in percent; repeat it. Default: 80 and 95."),
    "quantile": (_NAMES, "Add a column such as q_0.9; repeat it, or give deciles or percentiles."),
    "point": (str | None, "mean, to forecast the mean. Default: the median, or the mean for sparse demand."),
}
SPANS = {
    "gap": (str | None, "Steps, or a span, between the end of the data and the first step that is wanted."),
    "total_over": (str | None, 'The sum over each span: steps, "4 weeks", or day, week, month, quarter or year.'),
    "peak_over": (str | None, "The maximum over each span, given as for --total-over."),
}
CLUSTER = {
    "scheduler": (str | None, "Work on the Dask cluster at this address, and not on this machine's cores."),
    "scratch": (
        str | None,
        "Where a folder of Parquet files is sorted. Workers must see it. Default: the system's temporary folder.",
    ),
}
# By the name of a command's parameter: its flags, under their headings in the help.
GROUPS: dict[str, dict[str, dict[str, Any]]] = {
    "reading": {
        "Which column is what (mostly found without these)": ROLES,
        "Other things that matter": COVARIATES,
        "Time steps and gaps": TIME,
        "How the file is spelled": SPELLING,
    },
    "fitting": {"Flagging risky forecasts": RISK, "Fitting": FITTING},
    "columns": {"What the forecast holds": COLUMNS},
    "spans": {"Totals, peaks and lead times": SPANS},
    "cluster": {"Large data": CLUSTER},
}


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, under the names and types that the Python API takes."""
    given = {name: value for name, value in given.items() if value not in (None, []) and value is not False}
    if given.pop("no_id", False):
        given["id"] = []
    if "quantile" in given:
        given["quantiles"] = given.pop("quantile")
    for name in given.keys() & {"floor", "cap"}:
        with suppress(ValueError):  # then it names a column
            given[name] = None if given[name].lower() == "none" else float(given[name])
    return given


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Expand each parameter that is named in GROUPS into that group's flags. It receives the given ones as a dict."""
    parameters = inspect.signature(command).parameters
    groups = {name: GROUPS[name] for name in parameters if name in GROUPS}
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if kind is bool else None,
            annotation=Annotated[kind, Option("--" + name.replace("_", "-"), help=text, rich_help_panel=title)],
        )
        for panels in groups.values()
        for title, group in panels.items()
        for name, (kind, text) in group.items()
    ]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        gathered = {
            name: _keywords({flag: given.pop(flag) for group in panels.values() for flag in group})
            for name, panels in groups.items()
        }
        command(**given, **gathered)

    listed = [parameter for name, parameter in parameters.items() if name not in groups] + flags
    run.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in listed}
    return run
