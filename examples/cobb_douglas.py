"""A production function with Cobb-Douglas as the theory. There are no options in it.

Firms are observed for eight years, and each has a productivity of its own.
"""

import numpy as np
import pandas as pd

from skinns_cli.api import Parameter, fit

TRUTH = {"scale": 2.0, "alpha": 0.3, "beta": 0.6}


def firms(count=300, years=8, seed=0):
    random = np.random.default_rng(seed)
    firm = np.repeat(np.arange(count), years)
    size = random.normal(0, 0.5, count)[firm]
    capital = 500 * np.exp(size + random.normal(0, 0.4, len(firm)))
    labour = 40 * np.exp(size + random.normal(0, 0.3, len(firm)))
    luck = 1 + random.normal(0, 0.05, count)[firm] + random.normal(0, 0.05, len(firm))
    output = TRUTH["scale"] * capital ** TRUTH["alpha"] * labour ** TRUTH["beta"] * luck
    return pd.DataFrame({"firm": firm, "capital": capital, "labour": labour, "output": output})


def cobb_douglas(x, phi):
    return phi["scale"] * x["capital"] ** phi["alpha"] * x["labour"] ** phi["beta"]


data = firms()
parameters = [
    Parameter("scale", 1.0, lower=0),
    Parameter("alpha", 0.5, lower=0, upper=1),
    Parameter("beta", 0.5, lower=0, upper=1),
]
model = fit(
    data[["capital", "labour"]], data["output"], cobb_douglas, parameters, clusters=data["firm"]
)

print(model.summary())
print("Constant returns to scale:", model.inference().wald(lambda p: p["alpha"] + p["beta"] - 1))
print("Output of a new firm:", model.predict({"capital": [600], "labour": [50]}))
