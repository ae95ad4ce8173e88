from skinns_cli.models.settings import ModelSettings


def test_one_days_defaults_yield_to_what_the_user_set():
    assert ModelSettings().for_one_day().training.loss == "vega"
    training = ModelSettings(training={"loss": "price", "steps": 9}).for_one_day().training
    assert (training.loss, training.collocation, training.steps) == ("price", "standard", 9)
