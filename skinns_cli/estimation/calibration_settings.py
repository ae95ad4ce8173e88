"""How structural models are fitted by least squares."""

from skinns_cli.common.settings import Settings, choice


class CalibrationSettings(Settings):
    starts: int = choice(
        4, "Starting points: the model's own, and the best of some seeded draws.", ge=1, le=256
    )
    max_iterations: int = choice(60, "Levenberg-Marquardt steps in each round.", ge=1, le=100_000)
    tolerance: float = choice(
        1e-5, "Stop when a step lowers the squared error by less than this share.", gt=0, lt=1
    )
    max_quotes: int = choice(
        20_000, "A window with more quotes is fitted on a seeded sample of this many.", ge=100
    )
