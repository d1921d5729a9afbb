"""The five claims in words and in tables. What the model did stands apart from the claimed mechanism."""

from stagewise._paper.theory.analysis.claims import CLAIMS, Criterion
from stagewise._paper.theory.analysis.settings import SettingAnalysis, Spread
from stagewise._phrasing import count, nats, with_interval
from stagewise._report.glance import Table
from stagewise._report.page import Section

BEHAVIOUR = "the model does it"
MECHANISM = "the weights do as claimed"


def claim_sentences(setting: SettingAnalysis) -> list[str]:
    """Return, for each claim, in how many seeds the model does what it says, and in how many the weights do."""
    seeds = count(setting.judged, "seed")
    sentences = []
    for number, claim in enumerate(CLAIMS):
        parts = [f"Claim {number + 1}, “{claim.text}”."]
        if claim.behaviour:
            parts.append(f"The model does this in {setting.behaviour[number]} of {seeds}.")
            parts += _unmet_sentences(claim.behaviour, setting)
        parts.append(f"The claimed mechanism holds in {setting.mechanism[number]} of {seeds}.")
        parts += _unmet_sentences(claim.mechanism, setting)
        sentences.append(" ".join(parts))
    return sentences


def _unmet_sentences(criteria: dict[str, Criterion], setting: SettingAnalysis) -> list[str]:
    """Return a sentence on the criteria that some seed fails, if there are any."""
    unmet = [criterion.text for name, criterion in criteria.items() if setting.criteria[name].met < setting.judged]
    return [f"Not met in every seed: {'; '.join(unmet)}."] if unmet else []


def claims_table(setting: SettingAnalysis) -> Table:
    """Return a row for each claim, with the seeds that show its behaviour and those that show its mechanism."""
    rows = []
    for number, claim in enumerate(CLAIMS):
        behaving = setting.behaviour[number]
        behaviour = "n/a" if behaving is None else _tally_cell(behaving, setting.judged)
        rows.append([f"{number + 1}. {claim.text}", behaviour, _tally_cell(setting.mechanism[number], setting.judged)])
    return Table(["the paper's claim, and the seeds in which", BEHAVIOUR, MECHANISM], rows)


def claims_section(setting: SettingAnalysis) -> Section:
    """Return the section that gives each criterion, with its measure."""
    rows = []
    for number, claim in enumerate(CLAIMS, start=1):
        for about, criteria in (("behaviour", claim.behaviour), ("mechanism", claim.mechanism)):
            for name, criterion in criteria.items():
                tally = setting.criteria[name]
                seeds = _tally_cell(tally.met, setting.judged)
                rows.append([number, about, criterion.text, _spread_cell(tally.spread), seeds])
    text = [
        "The criteria are our reading of the claims, and were fixed before they were run. W reads P and gives the "
        "output h, and V reads Q and gives g. “Late in stage one” is the median over its second half. Sizes are "
        "Frobenius norms. A simulation is evidence, not a proof."
    ]
    measured = "median (range)" if setting.judged > 1 else "value"
    return Section("The five claims", text, tables=[Table(["claim", "about", "criterion", measured, "seeds"], rows)])


def _tally_cell(met: int, judged: int) -> str:
    """Return a cell such as "~ 3 of 8", which does not wrap."""
    if met == judged:
        mark = "✓"
    elif met == 0:
        mark = "✗"
    else:
        mark = "~"
    return f"{mark} {met} of {judged}".replace(" ", "\N{NO-BREAK SPACE}")


def _spread_cell(spread: Spread | None) -> str:
    """Return a median with its range, as a table's cell."""
    if spread is None:
        return "n/a"
    return with_interval(nats(spread.median), nats(spread.least), nats(spread.most))
