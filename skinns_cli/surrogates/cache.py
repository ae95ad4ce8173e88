"""Pre-trained weights, kept under a hash of their settings."""

import json
from pathlib import Path

from safetensors.torch import load_file, save

from skinns_cli.common.errors import UserError
from skinns_cli.common.files import atomic, cache_folder, lock
from skinns_cli.common.saved import stored_metadata
from skinns_cli.common.settings import fingerprint
from skinns_cli.estimation.network import State
from skinns_cli.estimation.threads import one_thread
from skinns_cli.knowledge.autoencoder import AE_BSM, AE_MIX
from skinns_cli.knowledge.surrogate import HESTON_BOX, NON_AFFINE_BOX
from skinns_cli.surrogates.pretraining import Pretraining
from skinns_cli.surrogates.settings import SurrogateSettings
from skinns_cli.surrogates.surfaces import BLACK_SCHOLES_ALONE, MIXTURE, SurfacePretraining
from skinns_cli.surrogates.volatility import VolatilityPretraining

VERSION = 1  # raise it when the same settings would give other weights


def _pretraining(name: str, settings: SurrogateSettings) -> Pretraining:
    heston = (settings.heston_labels, settings.steps, settings.seed)
    non_affine = (settings.non_affine_labels, settings.steps, settings.seed)
    surfaces = (settings.surfaces, settings.autoencoder_steps, settings.seed)
    return {
        "DSNN-HSV": VolatilityPretraining(*heston, box=HESTON_BOX),
        "DSNN-NASV": VolatilityPretraining(*non_affine, box=NON_AFFINE_BOX),
        "TL-HSV": VolatilityPretraining(*heston, box=HESTON_BOX, activation="relu"),
        "AE-BSM": SurfacePretraining(*surfaces, code=AE_BSM.size, basket=BLACK_SCHOLES_ALONE),
        "AE-MIX": SurfacePretraining(*surfaces, code=AE_MIX.size, basket=MIXTURE),
    }[name]


def surrogate_key(name: str, settings: SurrogateSettings) -> str:
    pretraining = _pretraining(name, settings)
    return fingerprint(VERSION, name, (pretraining.examples, pretraining.steps, pretraining.seed))


def is_trained(name: str, settings: SurrogateSettings) -> bool:
    return "errors" in stored_metadata(_path(name, settings))


def train_surrogate(name: str, settings: SurrogateSettings) -> dict[str, float]:
    """Train the network unless that is done, and return its errors on fresh draws.

    One file holds the checkpoint until the finished weights take its place.
    """
    path = _path(name, settings)
    if not is_trained(name, settings):
        with lock(path.with_suffix(".lock")):
            if not is_trained(name, settings):
                _train(_pretraining(name, settings), path)
    return json.loads(stored_metadata(path)["errors"])


def load_surrogate(name: str, settings: SurrogateSettings) -> State:
    path = _path(name, settings)
    if not is_trained(name, settings):
        raise UserError(
            f"{path} is missing or incomplete, so {name} has no weights. "
            "Run `skinns train-surrogate` with the same config."
        )
    return load_file(path)


def _train(pretraining: Pretraining, path: Path) -> None:
    def keep(state: State, notes: dict[str, str]) -> None:
        with atomic(path) as scratch:
            scratch.write_bytes(save(state, notes))  # `save_file` would ignore the umask

    done = int(stored_metadata(path).get("rounds", 0))
    state = load_file(path) if done else pretraining.start()
    with one_thread():  # the weights must not depend on the number of cores
        rounds = pretraining.rounds(state, done)
        for number, state in enumerate(rounds, start=done + 1):
            keep(state, {"rounds": str(number)})
        state, errors = pretraining.finished(state)
    keep(state, {"errors": json.dumps(errors)})


def _path(name: str, settings: SurrogateSettings) -> Path:
    return cache_folder() / "surrogates" / f"{name}-{surrogate_key(name, settings)}.safetensors"
