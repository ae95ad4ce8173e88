"""The premium on a trinomial lattice, for cash dividends and for two exercise boundaries.

Each option has its own lattice, and all take a step together. The European option is rolled back
beside the American one, so that most of the lattice's error cancels in their difference. A call is
held as a put plus a forward contract, which keeps every value bounded.
"""

import numpy as np

from skinns_cli.pricing.american.boundary import cubic_weights
from skinns_cli.pricing.american.time_value import Floats, time_value

_REACH = 4.2  # deviations on either side of the spot
_LAST_STEPS = 3  # within which the payoff's kink is still sharper than a cell
_WITHIN_CELL = (np.arange(6) - 2.5) / 6


def node_spacing(steps: int | np.ndarray) -> Floats:
    """In deviations. With it a step has the normal's kurtosis."""
    return np.sqrt(3 / steps)


def lattice_premium(
    spot: Floats,
    interest: Floats,
    payout: Floats,
    deviation: Floats,
    sign: Floats,
    times: Floats,
    cash: Floats,
    steps: int,
) -> Floats:
    """Of options of strike one, with time in maturities. `sign` is 1 for a call and -1 for a put.

    `times` and `cash` are [options, dividends], in order and padded with no cash.
    """
    time, paid = _schedule(times, cash, steps)
    width = node_spacing(steps)
    half = int(np.ceil(_REACH / width))
    spacing = width * deviation
    ladder = np.exp(np.arange(-half, half + 1)[:, None] * spacing)  # [nodes, options]
    chance = np.diff(time, axis=0) / (2 * width**2)  # of a step up, and of a step down
    # The middle node drifts so that the stock earns its carry exactly, and drops with dividends.
    growth = np.exp((interest - payout) * np.diff(time, axis=0)) / (
        1 + chance * (2 * np.cosh(spacing) - 2)
    )
    grown = np.cumprod(np.r_[np.ones((1, len(spot))), growth], axis=0)
    after = grown * np.maximum(spot - np.cumsum(paid / grown, axis=0), 0.05 * spot)
    # Exercise yields level + slope * ladder, in money at expiry. A call gives up the forward.
    carried, kept = np.exp(interest * (1 - time)), np.exp((interest - payout) * (1 - time))
    to_come = np.cumsum((paid * kept)[::-1], axis=0)[::-1] - paid * kept
    is_call = sign > 0
    level = -sign * carried + is_call * (1 + to_come)
    slope = (sign * carried - is_call * kept) * after
    level, slope, rungs, chance = map(_single, (level, slope, ladder, chance))

    values = np.empty((2, *ladder.shape), np.float32)  # the European and the American
    values[:] = _positive_part(1 - after[-1] * ladder)
    inner, american, exercise = values[:, 1:-1], values[1], np.empty_like(rungs)
    for step in range(steps - 1, -1, -1):
        rises = values[:, 1:] - values[:, :-1]
        bends = rises[:, 1:] - rises[:, :-1]
        bends *= chance[step]
        inner += bends
        np.multiply(rungs, slope[step], out=exercise)
        exercise += level[step]
        np.maximum(american, exercise, out=american)
        if len(on := np.flatnonzero(paid[step])):
            before = (after[step - 1, on] * growth[step - 1, on]) * ladder[:, on]
            dropped = np.maximum(before - paid[step, on], 1e-9)
            held = _interpolated(
                values[:, :, on], half + np.log(dropped / after[step, on]) / spacing[on]
            )
            # Just before the ex-date a call's exercise earns the dividend too.
            gain = exercise[:, on] + carried[step, on] * paid[step, on]
            gain += slope[step, on] * (dropped / after[step, on] - ladder[:, on])
            if step < steps - _LAST_STEPS:
                extra = _positive_part(gain - held[1])
            else:
                forward = np.maximum(dropped * kept[step, on] - to_come[step, on], 1e-9)
                left = deviation[on] * np.sqrt(1 - time[step, on])
                extra = _mean_excess(gain - held[1] + held[0], forward, spacing[on], left)
            held[1] += is_call[on] * extra
            values[:, :, on] = held
    return np.exp(-interest) * (values[1, half] - values[0, half])


def _single(values: Floats) -> np.ndarray:
    return values.astype(np.float32)


def _schedule(times: Floats, cash: Floats, steps: int) -> tuple[Floats, Floats]:
    """[steps + 1, options]: even times, with the nearest moved to each ex-date, and the cash."""
    time = np.repeat(np.linspace(0, 1, steps + 1)[:, None], len(times), axis=1)
    paid = np.zeros_like(time)
    option, number = np.nonzero(cash)
    when = times[option, number]
    step = np.rint(when * steps).astype(int).clip(1, steps - 1)
    time[step, option] = when
    np.add.at(paid, (step, option), cash[option, number])
    return time, paid


def _positive_part(values: Floats) -> Floats:
    """[nodes, options], corrected beside each kink so that a sum over nodes is the integral."""
    low, high = values[:-1], values[1:]
    node, option = np.nonzero(low * high < 0)
    rise = np.abs(high[node, option] - low[node, option])
    place = np.abs(low[node, option]) / rise
    excess = rise * (place * (place - 1) + 1 / 6) / 2  # Euler and Maclaurin's first term
    part = np.maximum(values, 0)
    part[node, option] += excess * (1 - place)
    part[node + 1, option] += excess * place
    return part


def _mean_excess(gain: Floats, forward: Floats, spacing: Floats, deviation: Floats) -> Floats:
    """Each cell's mean gain over the European put, whose kink the nodes are too few to show."""
    log_forward = np.log(forward) + spacing * _WITHIN_CELL[:, None, None]
    forward = np.exp(log_forward)
    put = np.minimum(forward, 1) * (time_value(np.abs(log_forward), deviation)[0] - 1) + 1
    return np.maximum(gain - put, 0).mean(0)


def _interpolated(values: np.ndarray, place: Floats) -> Floats:
    """`values` are [2, nodes, options], and `place` is [nodes, options], in nodes."""
    nodes, options = place.shape
    place = place.clip(0, nodes - 1)
    left = place.astype(int).clip(1, nodes - 3)
    flat, at = values.reshape(2, -1), left * options + np.arange(options)
    weights = cubic_weights(place - left)
    return np.sum([weights[k] * flat[:, at + (k - 1) * options] for k in range(4)], axis=0)
