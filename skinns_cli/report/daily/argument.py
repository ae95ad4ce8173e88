"""The sentences that open a daily report: where theory helps a network, and what does best."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from skinns_cli.evaluation.daily import HALVES
from skinns_cli.evaluation.sample import WHOLE_SAMPLE
from skinns_cli.report.daily.findings import HELPS, HURTS, SAME, UNTESTED, Case, Findings, Trio
from skinns_cli.report.wording import counted, joined, listed

_UNRANKED = "No model can be ranked: there is no day on which the models have all finished."


def argument(findings: Findings) -> list[str]:
    """The headline, and then its paragraphs."""
    if not findings.featured or not findings.plain_cases:
        return [_UNRANKED]
    if not findings.trios:
        return list(filter(None, [*_rankings(findings), _too_few(findings)]))
    trio = findings.trios[0]
    effects = _effects(findings, trio, WHOLE_SAMPLE)
    if set(effects) == {UNTESTED}:
        paragraphs = _untested(findings, trio)
    else:
        paragraphs = [_headline(trio, effects), _where(findings, trio, effects)]
        paragraphs += [_against_theory(findings, trio), _second_half(findings, trio)]
    return list(filter(None, [*paragraphs, " ".join(_rankings(findings))]))


def _effects(findings: Findings, trio: Trio, era: str, rival: str = "") -> dict[str, list[Case]]:
    """The cases, by what the combination does against `rival`, or else against the network."""
    effects = defaultdict(list)
    for case in findings.plain_cases:
        change = findings.change(case, trio.combination, rival or trio.network, era)
        effects[findings.effect(change)].append(case)
    return dict(effects)


def _phrases(cases: Sequence[Case]) -> str:
    return joined([case.phrase for case in cases])


def _headline(trio: Trio, effects: dict[str, list[Case]]) -> str:
    helps, hurts = (len(effects.get(effect, [])) for effect in (HELPS, HURTS))
    tested = [case for effect, cases in effects.items() if effect != UNTESTED for case in cases]
    theory = f"Theory ({trio.knowledge})"
    if len(tested) == 1:
        verb = "helps" if helps else "hurts" if hurts else "makes no detectable difference to"
        return f"{theory} {verb} the network {tested[0].phrase}."
    if not helps + hurts:
        return f"{theory} makes no detectable difference to the network in any hold-out."
    return (
        f"{theory} helps the network in {helps or 'none'} of {len(tested)} hold-outs, "
        f"and hurts it in {hurts or 'none'}."
    )


def _sizes(findings: Findings, trio: Trio, cases: Sequence[Case]) -> str:
    """The cases, each with the combination's change from the network."""
    changes = {case: findings.change(case, trio.combination, trio.network) for case in cases}
    return joined(
        [f"{case.phrase} ({one['change']:+z.0%})" for case, one in changes.items() if one]
    )


def _where(findings: Findings, trio: Trio, effects: dict[str, list[Case]]) -> str:
    verbs = {HELPS: "errs less than", HURTS: "errs more than", SAME: "cannot be told from"}
    found = {verb: effects[effect] for effect, verb in verbs.items() if effect in effects}
    sentences = [
        f"{'It' if number else trio.combination} {verb} {trio.network} "
        f"{_sizes(findings, trio, cases)}."
        for number, (verb, cases) in enumerate(found.items())
    ]
    if UNTESTED in effects:
        sentences.append(f"Too few days are scored for a test {_phrases(effects[UNTESTED])}.")
    return " ".join(sentences)


def _against_theory(findings: Findings, trio: Trio) -> str:
    if not trio.theory:
        return ""
    wins = _effects(findings, trio, WHOLE_SAMPLE).get(HELPS, [])
    effects = _effects(findings, trio, WHOLE_SAMPLE, trio.theory)
    both = [case for case in effects.get(HELPS, []) if case in wins]
    parents = f"both {trio.network} and {trio.theory}"
    text = f"{trio.combination} beats {parents} {_phrases(both)}."
    text = text if both else f"Nowhere does {trio.combination} significantly beat {parents}."
    if HURTS in effects:
        text += f" {trio.theory} alone does better {_phrases(effects[HURTS])}."
    return text


def _second_half(findings: Findings, trio: Trio) -> str:
    whole, late = (_effects(findings, trio, era) for era in (WHOLE_SAMPLE, HALVES[1]))
    if set(late) == {UNTESTED}:
        return ""
    tested = [case for effect, cases in late.items() if effect != UNTESTED for case in cases]
    verbs = {HELPS: "it helps", HURTS: "it hurts", SAME: "there is no clear difference"}
    changed = {
        verb: [case for case in late.get(effect, []) if case not in whole.get(effect, [])]
        for effect, verb in verbs.items()
    }
    clauses = [f"{verb} {_phrases(cases)}" for verb, cases in changed.items() if cases]
    if not clauses:
        return "The second half of the sample alone gives the same verdicts on theory."
    same = len(tested) - sum(map(len, changed.values()))
    return (
        f"The second half of the sample alone gives the same verdict on theory in {same} of "
        f"{counted(len(tested), 'hold-out')}. There, {'; '.join(clauses)}."
    )


def _too_few(findings: Findings) -> str:
    days = findings.results.levels["windows"].max()
    needed = findings.results.fewest_windows
    if days >= needed:
        return ""
    return f"Nothing is tested: a test needs {needed} days, and this study has {days}."


def _untested(findings: Findings, trio: Trio) -> list[str]:
    changes = {c: findings.change(c, trio.combination, trio.network) for c in findings.plain_cases}
    lower = [case for case, change in changes.items() if change and change["change"] < 0]
    where = _sizes(findings, trio, lower) or "in no hold-out"
    seen = f"{trio.combination} errs less than {trio.network} {where}."
    return [
        f"There are too few days to say whether theory ({trio.knowledge}) helps the network.",
        f"{seen * any(changes.values())} {_too_few(findings)}".strip(),
    ]


def _rankings(findings: Findings) -> list[str]:
    """Which models do best on the fit's own day, and which days ahead."""
    if len(findings.featured) == 1:
        return [f"{findings.featured[0]} has no rival in this study, so nothing is compared."]
    cases = [case for case in findings.plain_cases if findings.ranked(case)]
    groups = {
        "in {} of the {} same-day hold-outs": [case for case in cases if not case.horizon],
        "at {} of the {} horizons ahead": [case for case in cases if case.horizon],
    }
    sentences = [_ranking(findings, group, count) for count, group in groups.items() if group]
    return sentences or [_UNRANKED]


def _ranking(findings: Findings, cases: Sequence[Case], count: str) -> str:
    leaders = [findings.leaders(case) for case in cases]
    if all(len(findings.leaders(case)) == len(findings.ranked(case)) > 1 for case in cases):
        return f"The models do not differ significantly {_phrases(cases)}."
    level = [name for name in leaders[0] if all(name in names for names in leaders)]
    if len(level) > 1:
        names = listed(level, len(findings.models))
        return f"{names} lead {_phrases(cases)}, and cannot be told apart."
    (best, wins), *others = Counter(names[0] for names in leaders).most_common()
    where = cases[0].phrase if len(cases) == 1 else count.format(wins, len(cases))
    text = f"{best} has the least error {where}"
    if not _too_few(findings):
        clear = leaders.count([best])
        text += ", significantly so" + f" in {clear or 'none'}" * (clear < wins)
    rest = joined([name for name, _ in others])
    return f"{text}; the rest go to {rest}." if rest else f"{text}."
