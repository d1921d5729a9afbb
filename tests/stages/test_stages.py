import subprocess
import sys

import numpy as np
import pytest
from planted import NOISES, covers, planted, remaining

from stagewise import InputError, find_stages
from stagewise._stages.finder import date_sample

STEPS = np.unique(np.r_[0, np.geomspace(1, 1000, 60).round()])
TWO_STAGES = ("form_then_content", "content_then_form")


def falling(at, start=4.0, floor=0.0):
    return floor + (start - floor) * remaining(STEPS, at, 1)


def flat(level):
    return np.full(len(STEPS), level)


@pytest.mark.parametrize(
    ("verdict", "form", "content", "more"),
    [
        ("form_then_content", falling(10), falling(200), {}),
        ("content_then_form", falling(200), falling(10), {}),
        ("together", falling(50), falling(55), {}),
        ("undetermined", falling(100), falling(150), {}),
        ("nothing_yet", flat(4), flat(4), {}),
        ("nothing_yet", falling(2000), falling(2000), {}),
        ("form_only", falling(10), falling(10_000), {}),
        ("content_partial", falling(10), falling(2000), {}),
        ("content_partial", falling(10), falling(100, floor=1), {}),
        ("undetermined", flat(4), falling(10), {}),
        ("already_known", flat(0.3), flat(0.2), {"well_formed": flat(0.9), "prior": 3}),
        ("content_only", flat(0.3), falling(100), {"well_formed": flat(0.9), "prior": 3}),
        ("form_only", flat(0.3), flat(4), {"well_formed": flat(0.9), "prior": 3}),
        # A random model that happens to give one valid answer every time.
        ("nothing_yet", flat(5), flat(4), {"well_formed": flat(1)}),
        # The loss fell by 90%, and the answers are still malformed.
        ("nothing_yet", falling(10, 40), flat(4), {"well_formed": flat(0.7)}),
        # Falling to the prior is learning which answers are common, not which is right.
        ("form_only", falling(10), falling(10, 40, floor=1), {"prior": 1}),
        ("undetermined", flat(np.nan), falling(10), {}),
        ("undetermined", falling(10), flat(0), {"prior": 0}),
        ("undetermined", falling(10), np.r_[falling(50)[:-2], 3, 4], {}),
    ],
)
def test_verdict(verdict, form, content, more):
    stages = find_stages(STEPS, form, content, **more)
    assert stages.verdict == verdict
    assert verdict != "undetermined" or "settle" in stages.reason


def test_the_three_dates_of_an_exponential():
    stage = find_stages(STEPS, falling(10), falling(300)).content
    for crossing, level in ((stage.began, 0.1), (stage.half, 0.5), (stage.learned, 0.9)):
        true = -300 * np.log10(1 - level)
        assert crossing.step == pytest.approx(true, abs=1.5)
        assert true / 1.15 <= crossing.low <= true <= crossing.high <= true * 1.15


def test_an_unfinished_curve_is_not_dated_by_its_last_value():
    stages = find_stages(STEPS, falling(10), falling(1500))
    assert stages.content_step is None
    assert stages.content.progress == pytest.approx(1 - 0.1 ** (1000 / 1500))


PLATEAU = {"form_floor": "plateau", "content_floor": "plateau"}


@pytest.mark.parametrize("floors", [PLATEAU, {"form_floor": 1, "content_floor": 2.5}])
def test_curves_that_cannot_reach_zero(floors):
    stages = find_stages(STEPS, falling(10, floor=1), falling(100, floor=2.5), **floors)
    assert (stages.form.floor, stages.content.floor) == pytest.approx((1, 2.5), abs=1e-3)
    assert (stages.form_step, stages.content_step) == pytest.approx((10, 100), abs=1)


@pytest.mark.parametrize(
    "content",
    [
        falling(900, floor=1),
        4 - 0.4 * np.log1p(STEPS),
        flat(4),
        falling(10, floor=3.9),
        4 + np.sin(STEPS),
        4 + falling(10)[::-1],
    ],
    ids=["still falling", "falling with the log", "flat", "hardly fallen", "noise", "rising"],
)
def test_no_plateau_means_no_dates(content):
    stage = find_stages(STEPS, falling(10), content, **PLATEAU).content
    assert (stage.floor, stage.half, stage.learned) == (None, None, None)


@pytest.mark.parametrize(
    ("form_at", "content_at", "verdict"),
    [(10, 200, "form_then_content"), (200, 10, "content_then_form"), (50, 55, "together")],
)
@pytest.mark.parametrize(("form_start", "content_start"), [(4, 1.08), (1.08, 4), (1.08, 1.08)])
def test_a_small_gain_is_dated_where_it_was_made(form_start, content_start, form_at, content_at, verdict):
    form = falling(form_at, form_start, floor=1)
    content = falling(content_at, content_start, floor=1)
    stages = find_stages(STEPS, form, content, form_floor=1, content_floor=1)
    assert stages.verdict == verdict
    assert (stages.form_step, stages.content_step) == pytest.approx((form_at, content_at), abs=1)


@pytest.mark.parametrize("name", ["form", "content"])
@pytest.mark.parametrize(
    ("curve", "floor"),
    [(flat(1), 1), (flat(1.03), 1), (falling(10, 1.03, floor=1), 1), (falling(10, 10.3, floor=10), 10)],
    ids=["at its floor", "just above its floor", "hardly fallen", "hardly fallen from high up"],
)
def test_a_curve_that_has_hardly_moved_is_not_dated(name, curve, floor):
    curves = {"form": falling(200), "content": falling(200), name: curve, f"{name}_floor": floor}
    stages = find_stages(STEPS, **curves)
    stage = getattr(stages, name)
    assert (stages.verdict, stage.half, stage.learned, stages.forecast) == ("undetermined", None, None, None)
    assert stages.reason.startswith(f"{name.title()} loss starts too near its floor")


def test_noise_is_not_dated_though_its_floor_is_taken_from_its_lowest_probe():
    rng = np.random.default_rng(0)
    for _ in range(20):
        content = rng.normal(1, 0.04, len(STEPS))
        content[-1] = content.min()
        stages = find_stages(STEPS, falling(200), content, content_floor=content[-1])
        assert (stages.verdict, stages.content_step) == ("undetermined", None)


def test_a_flat_curve_was_there_only_if_its_loss_or_its_prior_shows_that():
    assert find_stages(STEPS, falling(200), flat(0.05)).content_step == 0
    assert find_stages(STEPS, falling(200), flat(1.05), content_floor=1, prior=3).content_step == 0
    assert find_stages(STEPS, falling(200), flat(1.08), content_floor=1).verdict == "form_only"
    assert find_stages(STEPS, falling(200), flat(1.001), content_floor=1, prior=1.02).content_step is None


def test_known_items_do_not_date_content():
    content = np.stack([falling(5)] * 95 + [falling(400)] * 5, axis=1)
    assert find_stages(STEPS, falling(5), content).content_step < 10
    assert find_stages(STEPS, falling(5), content, known=np.arange(100) < 95).content_step == pytest.approx(400, abs=2)


def test_one_gap_that_hides_both_dates_settles_nothing():
    stages = find_stages([0, 1, 1000], [4, 4, 0], [4, 4, 0.3])
    assert stages.verdict == "undetermined"
    assert stages.form.learned.low <= 2 and stages.form.learned.high > 800


def test_ratios_count_from_the_first_probe():
    assert find_stages(STEPS + 5000, falling(10), falling(200)).verdict == "form_then_content"


def test_a_loss_that_has_fallen_but_not_flattened_settles_nothing():
    assert find_stages(STEPS, falling(2000), flat(4), **PLATEAU).verdict == "undetermined"


def test_one_probe():
    assert find_stages([0], [3], [4]).verdict == "nothing_yet"


@pytest.mark.parametrize("noise", NOISES)
def test_false_claims_are_rare_and_intervals_cover_the_truth(noise):
    rng = np.random.default_rng(0)
    claims, covered = [], []
    for _ in range(60):
        steps, form, content, truth = planted(rng, rng.uniform(1, 1.5), noise)
        stages = find_stages(steps, form, content)
        claims.append(stages.verdict in TWO_STAGES)
        covered += [covers(stages.form.learned, truth[0]), covers(stages.content.learned, truth[1])]
    assert np.mean(claims) <= 0.05
    assert np.mean(covered) >= 0.9


def test_stages_that_lie_far_apart_are_found():
    rng = np.random.default_rng(0)
    verdicts = [find_stages(*planted(rng, 8, "both")[:3]).verdict for _ in range(30)]
    assert verdicts.count("form_then_content") >= 24


@pytest.mark.parametrize(
    ("steps", "form", "more", "message"),
    [
        ([0, 2, 1], [3, 2, 1], {}, "rising"),
        ([0, 0.5, 1], [3, 2, 1], {}, "whole numbers"),
        ([0, 1, 2], [-3, -2, -1], {}, "below its floor"),
        ([0, 1, 2], [3, 2, 1], {"form_floor": 5}, "below its floor"),
        ([0, 1, 2], [[3], [2, 1], [1]], {}, "equal length"),
        ([0, 1, 2], [3, 2], {}, "one row for each"),
        ([0, 1, 2], [3, np.nan, 1], {}, "NaN"),
        ([0, 1, 2], [3, 2, 1], {"well_formed": [0, 50, 100]}, "shares"),
        ([0, 1, 2], [3, 2, 1], {"prior": [1, 2]}, "one for each"),
    ],
)
def test_bad_arrays(steps, form, more, message):
    with pytest.raises(InputError, match=message):
        find_stages(steps, form, [3, 2, 1], **more)


def test_stages_and_reports_need_no_torch():
    code = "import sys, stagewise as s; s.find_stages, s.report, s.read_facts; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("probes", [8, 14, None])
def test_steering_sees_the_dates_and_the_forecast_of_the_report(probes):
    steps, form, content, _ = planted(np.random.default_rng(0), 4, "both")
    arrays = steps[:probes], form[:probes], content[:probes]
    items = form.shape[1]
    more = {"well_formed": 1.0 * (arrays[1] < 1), "prior": np.full(items, 2.0), "known": np.arange(items) < 3}
    curves = *arrays[1:], more["well_formed"]
    quick = date_sample(arrays[0], curves, more["prior"], more["known"], None, quick=True).stages
    full = find_stages(*arrays, **more)
    assert (quick.form_step, quick.content_step, quick.forecast) == (full.form_step, full.content_step, full.forecast)
    assert quick.content.progress == pytest.approx(full.content.progress)
