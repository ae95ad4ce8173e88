"""A study cut down to the test months from `evaluation.start` to `evaluation.end`."""

from dataclasses import fields, replace
from functools import partial

import pandas as pd

from skinns_cli.common.errors import UserError
from skinns_cli.evaluation.settings import EvaluationSettings
from skinns_cli.study.results.tables import StudyResults
from skinns_cli.study.windows.split import HORIZONS


def in_period(dates: pd.Series, settings: EvaluationSettings) -> pd.Series:
    months = pd.to_datetime(dates).dt.strftime("%Y-%m")
    return months.between(settings.start or "0000", settings.end or "9999")


def within_period(study: StudyResults, settings: EvaluationSettings) -> StudyResults:
    """Keeps the scores of test months in the period, and the fits of windows that have one."""
    if settings.start is None and settings.end is None:
        return study

    inside = partial(in_period, settings=settings)
    windows = study.windows
    tested = {horizon: inside(windows[f"test{horizon}_start"]) for horizon in HORIZONS}
    kept = {horizon: windows.loc[tested[horizon], "window"] for horizon in HORIZONS}
    windows = windows.assign(**{f"vix_{h}": windows[f"vix_{h}"].where(tested[h]) for h in HORIZONS})

    def cut(frame: pd.DataFrame) -> pd.DataFrame:
        if "test_month" in frame:
            return frame[inside(frame["test_month"])]
        first, second = (
            frame["window"].isin(kept[h]) & (frame.get("horizon", h) == h) for h in HORIZONS
        )
        # A sweep's fits are numbered by their own schedule, so they all stay listed.
        swept = ~frame["model"].isin(study.models["model"]) if "model" in frame else False
        return frame[first | second | swept]

    frames = {field.name: getattr(study, field.name) for field in fields(study)}
    frames["windows"] = windows
    frames = {
        name: cut(frame)
        for name, frame in frames.items()
        if isinstance(frame, pd.DataFrame) and ("window" in frame or "test_month" in frame)
    }
    if frames["losses"].empty:
        fitted = study.windows[study.windows["window"].isin(study.losses["window"])]
        raise empty_period(settings, fitted["test1_start"].min(), fitted["test2_start"].max())
    return replace(study, **frames)


def empty_period(
    settings: EvaluationSettings, first: pd.Timestamp, last: pd.Timestamp
) -> UserError:
    return UserError(
        f"evaluation.start is {settings.start or 'unset'} and evaluation.end is "
        f"{settings.end or 'unset'}, but the finished fits are tested from {first:%Y-%m} to "
        f"{last:%Y-%m}. Choose months in that range."
    )
