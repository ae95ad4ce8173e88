import pytest
from pydantic import ValidationError

from skinns_cli.common.config import parse_assignments
from skinns_cli.common.errors import UserError
from skinns_cli.pipeline.configuration import changes_from, open_study
from skinns_cli.pipeline.options import OptionStudy
from skinns_cli.study.settings import parse_windows


@pytest.fixture
def load(tmp_path):
    def load(text="", *assignments):
        path = tmp_path / "study.yaml"
        path.write_text(f"data: simulated\n{text}")
        changes = changes_from(None, parse_assignments(assignments))
        return open_study(OptionStudy, str(path), tmp_path / "out", changes).settings

    return load


def test_a_rate_that_yaml_reads_as_text_is_a_number(load):
    assert load("training: {learning_rate: 1e-3}").training.learning_rate == 0.001
    assert load("", "training.learning_rate=2e-3").training.learning_rate == 0.002


def test_leading_zeros_are_not_octal(load):
    settings = load("slurm: {account: 0123}", "windows=010", "training.seed=010")
    assert parse_windows(settings.windows) == {10}
    assert (settings.training.seed, settings.slurm.account) == (10, "0123")


def test_a_word_may_be_in_any_letter_case(load):
    settings = load("device: CPU", "data.side=CALL", "training.target=c/k", "data.filters=Liquid")
    assert (settings.device, settings.data.side, settings.training.target) == ("cpu", "call", "C/K")
    assert settings.data.filters.preset == "liquid"


def test_overrides_reach_into_a_section_given_by_its_shorthand(load):
    settings = load("training: {steps: 7}", "data.side=put", "training.lambda=3", "models=NN, BSM")
    assert (settings.data.source, settings.data.side) == ("simulated", "put")
    assert (settings.training.steps, settings.training.knowledge_weight) == (7, 3)
    assert [variant.name for variant in settings.models] == ["NN", "BSM"]


def test_a_sweep_can_be_changed_from_the_command_line(load):
    text = "sweep: {training.seed: [1, 2], training: {width: [8]}}"
    sweep = load(text, "sweep.training.seed=[3]").sweep
    assert sweep == {"training.seed": [3], "training.width": [8]}


def test_a_variant_changes_only_its_own_settings(load):
    settings = load("training: {steps: 7}\nmodels: [NN, {name: W, base: NN, training.width: 9}]")
    own = [settings.settings_of(variant).training for variant in settings.models]
    assert [(training.steps, training.width) for training in own] == [(7, 32), (7, 9)]


def test_a_path_is_found_beside_the_config(load, tmp_path):
    (tmp_path / "mine.py").touch()
    assert load("knowledge: [mine.py]").knowledge == (tmp_path / "mine.py",)


def test_settings_cannot_be_changed_afterwards(load):
    with pytest.raises(ValidationError):
        load().training.steps = 1


BOMB = "a: &a [1,1,1,1,1,1,1,1]\n" + "".join(
    f"{new}: &{new} [{','.join([f'*{old}'] * 8)}]\n"
    for old, new in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("training: {learning_rat: 1}", "Did you mean 'training.learning_rate'"),
        ("trainig: {}", "Did you mean 'training'"),
        ("batch_size: 3", "Did you mean 'training.batch_size'"),
        ("training: {steps: -3}", "training.steps is -3"),
        ("training: {batch_size: all}", "batch_size is 'all'.*'full'"),
        ("training: {learning_rate: .nan}", "learning_rate is nan"),
        ("models: [{name: W, base: NN, training: {widht: 9}}]", "'W'.*training.width"),
        ("models: [{name: W}]", "base"),
        ("models: [NN, NN]", "twice"),
        ("slurm: {minutes: 1:30:00}", "slurm.minutes is '1:30:00'"),
        ("windows: 9-3", "1-24"),
        ('slurm: {partition: "a\\n#SBATCH"}', "slurm.partition"),
        ("data: other", "line 2: 'data' is set twice"),
        ("models: [NN", "not valid YAML"),
        ("a: " + "[" * 5000, "nested more than"),
        (BOMB, "more than 20000 values"),
        ("#" * 300_000, "at most"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_named(load, text, message):
    with pytest.raises(UserError, match=message):
        load(text)
