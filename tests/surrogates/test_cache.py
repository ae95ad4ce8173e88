from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from skinns_cli.common.errors import UserError
from skinns_cli.knowledge.surrogate import HESTON_BOX
from skinns_cli.surrogates import pretraining
from skinns_cli.surrogates.cache import is_trained, load_surrogate, surrogate_key, train_surrogate
from skinns_cli.surrogates.settings import SurrogateSettings
from skinns_cli.surrogates.volatility import VolatilityPretraining

NAMES = ("DSNN-HSV", "DSNN-NASV", "TL-HSV", "AE-BSM", "AE-MIX")
TINY = SurrogateSettings(heston_labels=1000, steps=30, surfaces=200, autoencoder_steps=30)


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SKINNS_CACHE", str(tmp_path))
    monkeypatch.setattr(pretraining, "_STEPS_A_ROUND", 10)
    return tmp_path / "surrogates"


@pytest.fixture
def rounds(monkeypatch):
    """Counts the rounds of training, and interrupts the one that `stop_at` names."""

    class Rounds:
        started, stop_at = 0, None

    def train(*arguments, real=pretraining.train):
        Rounds.started += 1
        if Rounds.started == Rounds.stop_at:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(pretraining, "train", train)
    return Rounds


def changed_by(**update):
    other = TINY.model_copy(update=update)
    return {name for name in NAMES if surrogate_key(name, other) != surrogate_key(name, TINY)}


def test_a_key_depends_only_on_what_shapes_the_weights():
    assert len({surrogate_key(name, TINY) for name in NAMES}) == 5
    assert changed_by(heston_labels=5) == {"DSNN-HSV", "TL-HSV"}
    assert changed_by(non_affine_labels=5) == {"DSNN-NASV"}
    assert changed_by(steps=5) == {"DSNN-HSV", "DSNN-NASV", "TL-HSV"}
    assert changed_by(surfaces=5) == changed_by(autoencoder_steps=5) == {"AE-BSM", "AE-MIX"}
    assert changed_by(seed=1) == set(NAMES)
    assert changed_by(autoencoder_form="whole") == set()


def test_the_default_keys_are_those_of_users_caches():
    assert surrogate_key("DSNN-HSV", SurrogateSettings()) == "7e0b4d9afd1592c2"
    assert surrogate_key("AE-MIX", SurrogateSettings()) == "de0040f132b05a98"


@pytest.mark.parametrize("name", ["DSNN-HSV", "AE-BSM"])
def test_an_interrupted_training_resumes_to_the_same_weights(name, cache, rounds):
    errors, whole = train_surrogate(name, TINY), load_surrogate(name, TINY)
    whole = {key: tensor.clone() for key, tensor in whole.items()}
    next(cache.glob("*.safetensors")).unlink()
    rounds.started, rounds.stop_at = 0, 3
    with pytest.raises(KeyboardInterrupt):
        train_surrogate(name, TINY)
    assert not is_trained(name, TINY)
    with pytest.raises(UserError, match="train-surrogate"):
        load_surrogate(name, TINY)
    assert train_surrogate(name, TINY) == errors
    assert rounds.started == 4
    torch.testing.assert_close(load_surrogate(name, TINY), whole, rtol=0, atol=0)


def test_two_runs_at_once_train_once(rounds):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(train_surrogate, ["AE-BSM"] * 2, [TINY] * 2)
    assert first == second == train_surrogate("AE-BSM", TINY)
    assert rounds.started == 3


@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_truncated_file_is_trained_again(cache, kept):
    errors = train_surrogate("AE-BSM", TINY)
    file = next(cache.glob("*.safetensors"))
    file.write_bytes(file.read_bytes()[:kept])
    assert not is_trained("AE-BSM", TINY)
    assert train_surrogate("AE-BSM", TINY) == errors


def test_labels_beyond_memory_come_a_pool_at_a_time():
    pools = []

    class Watched(VolatilityPretraining):
        def table(self, rows, random):
            pools.append(super().table(rows, random))
            return pools[-1]

    many = Watched(4000, 20, 0, box=HESTON_BOX, examples_in_memory=1000)
    list(many.rounds(many.start()))
    assert [len(pool) for pool in pools] == [1000] * 4
    assert len({float(pool.sum()) for pool in pools}) == 4
