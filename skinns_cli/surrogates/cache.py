"""Pre-trained weights, kept under a hash of their settings. Torch is loaded only when needed."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import SafetensorError, safe_open

from skinns_cli.common.errors import UserError, suggestion
from skinns_cli.common.files import atomic, cache_folder, lock
from skinns_cli.common.settings import fingerprint
from skinns_cli.surrogates.settings import SurrogateSettings

if TYPE_CHECKING:
    from torch import Tensor

    from skinns_cli.surrogates.pretraining import Pretraining

VERSION = 1  # raise it when the same settings would give other weights

# The settings that give each network's number of examples and of steps.
_SIZES = {
    "DSNN-HSV": ("heston_labels", "steps"),
    "DSNN-NASV": ("non_affine_labels", "steps"),
    "TL-HSV": ("heston_labels", "steps"),
    "AE-BSM": ("surfaces", "autoencoder_steps"),
    "AE-MIX": ("surfaces", "autoencoder_steps"),
}
NAMES = tuple(_SIZES)


def surrogate_key(name: str, settings: SurrogateSettings) -> str:
    return fingerprint(VERSION, name, _sizes(name, settings))


def is_trained(name: str, settings: SurrogateSettings) -> bool:
    return "errors" in _notes(_path(name, settings))


def train_surrogate(name: str, settings: SurrogateSettings) -> dict[str, float]:
    """Train the network unless that is done, and return its errors on fresh draws.

    One file holds the checkpoint until the finished weights take its place.
    """
    path = _path(name, settings)
    if not is_trained(name, settings):
        with lock(path.with_suffix(".lock")):
            if not is_trained(name, settings):
                _train(_pretraining(name, settings), path)
    return json.loads(_notes(path)["errors"])


def load_surrogate(name: str, settings: SurrogateSettings) -> dict[str, "Tensor"]:
    from safetensors.torch import load_file

    path = _path(name, settings)
    if not is_trained(name, settings):
        raise UserError(
            f"{path} is missing or incomplete, so {name} has no weights. "
            "Run `skinns train-surrogate` with the same config."
        )
    return load_file(path)


def _train(pretraining: "Pretraining", path: Path) -> None:
    import torch
    from safetensors.torch import load_file, save

    def keep(state: dict[str, "Tensor"], notes: dict[str, str]) -> None:
        with atomic(path) as scratch:
            scratch.write_bytes(save(state, notes))  # `save_file` would ignore the umask

    done = int(_notes(path).get("rounds", 0))
    state = load_file(path) if done else pretraining.start()
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # the weights must not depend on the number of cores
    try:
        rounds = pretraining.rounds(state, done)
        for number, state in enumerate(rounds, start=done + 1):
            keep(state, {"rounds": str(number)})
        state, errors = pretraining.finished(state)
    finally:
        torch.set_num_threads(threads)
    keep(state, {"errors": json.dumps(errors)})


def _pretraining(name: str, settings: SurrogateSettings) -> "Pretraining":
    from skinns_cli.knowledge.autoencoder import AE_BSM, AE_MIX
    from skinns_cli.knowledge.surrogate import HESTON_BOX, NON_AFFINE_BOX
    from skinns_cli.surrogates.surfaces import BLACK_SCHOLES_ALONE, MIXTURE, SurfacePretraining
    from skinns_cli.surrogates.volatility import VolatilityPretraining

    sizes = _sizes(name, settings)
    by_name = {
        "DSNN-HSV": VolatilityPretraining(*sizes, box=HESTON_BOX),
        "DSNN-NASV": VolatilityPretraining(*sizes, box=NON_AFFINE_BOX),
        "TL-HSV": VolatilityPretraining(*sizes, box=HESTON_BOX, activation="relu"),
        "AE-BSM": SurfacePretraining(*sizes, code=AE_BSM.size, basket=BLACK_SCHOLES_ALONE),
        "AE-MIX": SurfacePretraining(*sizes, code=AE_MIX.size, basket=MIXTURE),
    }
    return by_name[name]


def _sizes(name: str, settings: SurrogateSettings) -> tuple[int, int, int]:
    if name not in _SIZES:
        raise UserError(f"There is no surrogate named '{name}'. {suggestion(name, NAMES)}")
    examples, steps = _SIZES[name]
    return getattr(settings, examples), getattr(settings, steps), settings.seed


def _path(name: str, settings: SurrogateSettings) -> Path:
    return cache_folder() / "surrogates" / f"{name}-{surrogate_key(name, settings)}.safetensors"


def _notes(path: Path) -> dict[str, str]:
    """The file's metadata. A missing or truncated file has none."""
    try:
        with safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except (FileNotFoundError, SafetensorError):
        return {}
