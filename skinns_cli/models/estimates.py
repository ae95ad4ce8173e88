"""A fitted phi, as the rows that users read."""

from torch import Tensor

from skinns_cli.estimation.parameters import ParameterSpace
from skinns_cli.knowledge.base import Knowledge
from skinns_cli.models.base import Fit


def fits_with_phi(knowledge: Knowledge, phi: Tensor) -> list[Fit]:
    """One fit for each row of `phi` [windows, size], which is in natural units."""
    phi = phi.double()
    space = ParameterSpace(knowledge.parameters, dtype=phi.dtype)
    declared = {
        "start": knowledge.reported(space.start).numpy(),
        "lower": space.lower.contiguous().numpy(),
        "upper": space.upper.contiguous().numpy(),
    }
    fits = []
    for row in phi:
        parameters = {"parameter": space.labels, "value": knowledge.reported(row).numpy()}
        parameters |= declared | {"at_bound": space.at_bound(row).numpy()}
        statistics = knowledge.statistics(space.split(row[None]))
        fits.append(Fit({"phi": row}, parameters, {k: float(v) for k, v in statistics.items()}))
    return fits
