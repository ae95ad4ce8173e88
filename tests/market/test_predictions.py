import pandas as pd
import pytest

from skinns_cli.common.errors import UserError
from skinns_cli.market.quotes import Quotes
from skinns_cli.market.reading.predictions import read_predictions

# The first two are AM and PM twins, and the last two are a call and its put.
QUOTES = pd.DataFrame(
    {
        "date": pd.to_datetime(["2019-06-03"] * 4),
        "expiry": pd.to_datetime(["2019-06-21"] * 2 + ["2019-09-20"] * 2),
        "strike": [2750, 2750, 2812.5, 2812.5],
        "maturity": [17 / 365, 18 / 365, 108 / 365, 108 / 365],
        "side": ["call", "call", "call", "put"],
    }
)
PRICES = [41.25, 42.5, 0.00001, 1130.75]
TABLE = QUOTES.assign(horizon=1, price=PRICES)

R_CSV = """\
"","horizon","date","expiry","strike","maturity","side","price","delta"
"4",1,2019-06-03,2019-09-20,2812.5,0.295890410958904,"put",1130.75,NA
"3",1,2019-06-03,2019-09-20,2812.5,0.295890410958904,"call",1e-05,NA
"2",1,2019-06-03,2019-06-21,2750,0.0493150684931507,"call",42.5,NA
"1",1,2019-06-03,2019-06-21,2750,0.0465753424657534,"call",41.25,NA
"""
MATLAB = """\
Window,Date,Expiry,Strike,Maturity,Side,Price,Delta
7,03-Jun-2019,21-Jun-2019,2750,0.0466,C,41.25,NaN
7,03-Jun-2019,21-Jun-2019,2750,0.0493,C,42.5,NaN
6,03-Jun-2019,21-Jun-2019,2750,0.0493,C,55,NaN
7,03-Jun-2019,20-Sep-2019,2812.5,0.2959,C,1e-05,NaN
7,03-Jun-2019,20-Sep-2019,2812.5,0.2959,P,1130.75,NaN
"""


def found(tmp_path, text, table=QUOTES, model=None):
    days = [table[name].to_numpy("M8[D]") for name in ("date", "expiry")]
    strike, maturity, is_put = table.strike.values, table.maturity.values, table.side == "put"
    quotes = Quotes(*days, strike, strike, maturity, strike, strike, strike, is_put=is_put.values)
    (path := tmp_path / "mine.csv").write_text(text)
    return pd.DataFrame(read_predictions(path, model, None).look_up(quotes, window=7, horizon=1))


@pytest.mark.parametrize(
    "text",
    [R_CSV, R_CSV.replace(",", ";").replace(".", ","), MATLAB, MATLAB.replace(",", "\t")],
    ids=["write.csv", "write.csv2", "writetable", "writetable with tabs"],
)
def test_files_from_r_and_matlab_are_matched_to_their_quotes(text, tmp_path):
    assert found(tmp_path, text).to_dict("list") == {"price": PRICES}


def test_twins_that_nothing_tells_apart_pair_up_in_order(tmp_path):
    same = {"maturity": 0.2, "side": "call"}
    text = TABLE.assign(**same).drop(columns=[*same]).to_csv()
    assert found(tmp_path, text, QUOTES.assign(**same))["price"].tolist() == PRICES


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (TABLE.drop(columns="maturity"), "strike 2750.*Add the panel's column 'maturity'"),
        (TABLE.drop(columns="side"), r"strike 2812\.5.*Add the panel's column 'side'"),
        (TABLE.drop(columns="horizon"), "no 'horizon' or 'window' column"),
        (TABLE.drop(columns="price"), "no 'price' or 'delta' column"),
        (TABLE.assign(price=None), "no value under 'price' or 'delta'"),
        (TABLE.iloc[[0, 2, 3]], r"no price for 1 of the 4 .* maturity 0\.049315"),
        (TABLE.assign(horizon=2), "no price for 4 of the 4 quotes of window 7, horizon 1"),
        (TABLE.assign(delta=[0.5, 0.5, 0.5, None]), "no delta for 1 of .* the put of 2019-06-03"),
        (TABLE.iloc[[0, 1, 2, 3, 3]], "2 predictions of the put of 2019-06-03"),
        (TABLE.assign(side="straddle"), "side is 'straddle'"),
        (TABLE.assign(model=["A", "A", "B", "B"]), "several models: A, B"),
    ],
)
def test_what_is_missing_repeated_or_ambiguous_is_named(table, message, tmp_path):
    with pytest.raises(UserError, match=rf"mine\.csv.*{message}"):
        found(tmp_path, table.to_csv())


def test_one_model_is_chosen_among_several(tmp_path):
    text = pd.concat([TABLE.assign(model="A", price=1), TABLE.assign(model="NA")]).to_csv()
    assert found(tmp_path, text, model="NA")["price"].tolist() == PRICES
    with pytest.raises(UserError, match="no predictions of 'C'"):
        found(tmp_path, text, model="C")
