"""What is printed of an option fit."""

from typing import Any

import numpy as np
import pandas as pd

from skinns_cli.estimation.threads import one_thread
from skinns_cli.models.base import Fit, History
from skinns_cli.models.extent import training_days
from skinns_cli.study.scoring.assessment import training_table
from skinns_cli.valuation.fitted import FittedModel
from skinns_cli.valuation.judgement import has_converged


def parameter_table(fit: Fit) -> pd.DataFrame:
    """By parameter. `value` is the number to quote, so Adam's unconverged one gives way."""
    table = pd.DataFrame(dict(fit.parameters) or {"parameter": [], "value": []})
    table = table.astype({"value": float}).set_index("parameter")
    if "converged_value" in table and table["converged_value"].notna().all():
        return table.assign(trained_value=table["value"], value=table["converged_value"])
    return table


@one_thread()
def facts(fitted: FittedModel, history: History) -> dict[str, Any]:
    model, summary, accuracy = fitted.model, fitted.panel.summary, fitted.accuracy
    first, last = map(str, training_days(fitted.fit))
    found: dict[str, Any] = {"Underlying": summary.named().name}
    found |= {"Date": last} if first == last else {"From": first, "Through": last}
    found |= {"Quotes": len(history.quotes), "Side": summary.side}
    found["Exercise"] = summary.exercise_note.removeprefix("Exercise: ").removesuffix(".")
    found["Recipe"] = model.network.get("recipe")
    if (converged := has_converged(model, fitted.fit)) is not None:
        found["Converged"] = "yes" if converged else "no"
    if np.isfinite(rmse := training_table(model, fitted.context, fitted.fit, history)["rmse"][0]):
        found["RMSE in sample"] = f"{1e4 * rmse:.3g} bp of spot"
    if accuracy and first != last:
        found["RMSE on the last day"] = f"{1e4 * accuracy.rmse:.3g} bp of spot"
    if accuracy:
        when = "" if first == last else " then"
        found[f"Volatility error{when}"] = _formatted(
            "{:.2f} points", 100 * accuracy.rmse_volatility
        )
        found[f"Inside the spread{when}"] = _formatted("{:.1%}", accuracy.inside)
    return {name: fact for name, fact in found.items() if fact}


def tenors(fitted: FittedModel) -> pd.DataFrame | None:
    """The last day's errors by time to expiry, as text."""
    if fitted.accuracy is None:
        return None
    columns = ["quotes", "inside", "rmse_volatility"]
    table = pd.DataFrame.from_dict(fitted.accuracy.by_tenor, "index", columns=columns)
    shown = {
        "quotes": table["quotes"].map("{:,}".format),
        "inside the spread": [_formatted("{:.1%}", share) for share in table["inside"]],
        "volatility error": [_formatted("{:.2f}", 100 * e) for e in table["rmse_volatility"]],
    }
    return pd.DataFrame({name: texts for name, texts in shown.items() if any(texts)})


def _formatted(form: str, number: float) -> str:
    return "" if np.isnan(number) else form.format(number)
