import numpy as np
import pytest

import symphys
from symphys import Model
from symphys.display import png
from symphys.errors import ModelError
from symphys.expansion.regions.region import region
from symphys.expansion.series.polynomial import Polynomial
from symphys.expansion.series.taylor import taylor

DRAG = Model(
    {"drag": "3*speed - 0.5*depth**2 + 2*speed*depth"}, domain={"speed": (-1, 1), "depth": (-4, 4)}
)
ORIGIN = {"speed": 0, "depth": 0}


def test_effects_are_ranked_by_their_size_over_the_box():
    series = taylor(DRAG, ORIGIN, 3)
    narrow = series.explain({"depth": (-1, 1)})
    assert [(e.kind, e.size) for e in narrow.effects] == [
        ("slope", 3),
        ("interaction", 2),
        ("curvature", 0.5),
    ]
    assert narrow.sentences[0] == "drag rises with speed."
    assert narrow.sentences[2] == "drag curves downward in depth."
    assert series.explain({"depth": (-9, 9)}).effects[0].powers == {"depth": 2}
    with pytest.raises(ModelError, match="No range is known for x"):
        taylor(Model({"y": "x"}), {"x": 0}, 1).explain()


def test_a_sign_that_is_right_at_the_centre_is_still_checked_over_the_box():
    series = taylor(DRAG, ORIGIN, 2)
    for polynomial in (series, Polynomial.from_dict(series.to_dict())):
        rules = ["d(drag, speed) > 0", "d(drag, depth, depth) < 0"]
        broken, kept = polynomial.explain(DRAG.domain, rules).checks
        assert broken.violated == [0] and not broken.at_centre[0]
        assert DRAG.evaluate("d(drag, speed)", broken.witness) == -5
        assert kept.witness is None and "not a proof" in str(kept)


def test_a_cover_reports_signs_region_by_region():
    cover = symphys.cover(Model({"y": "sin(x)"}), 1e-8, {"x": (0, 2 * np.pi / 3)})
    explanation = cover.explain("d(y, x) > 0")
    past_the_crest = [k for k, r in enumerate(cover.regions) if r.box["x"][1] > np.pi / 2]
    assert explanation.checks[0].violated == past_the_crest
    slope = explanation.effects[0]
    assert slope.positive == pytest.approx(0.75, abs=0.005)
    assert slope.sentence == "y rises with x in 75% of the domain, and the reverse in 25%."


def test_names_stay_text_in_pages_and_figures():
    model = Model({"`$<b>_{`": "exp(`a$^{`)"})
    explanation = region(model, {"a$^{": 0}, 2, 0.01).explain()
    assert "<b>" not in explanation._repr_html_()
    assert png(explanation.plot())


def test_error_curves_are_the_true_errors():
    figure = taylor(Model({"y": "exp(x)"}), {"x": 0}, 3).plot({"x": (-1, 2)}, tol=0.1)
    x, error = figure.axes[0].lines[0].get_data()
    np.testing.assert_allclose(error, np.exp(x) - 1 - x, atol=1e-14)


def test_the_bisection_is_drawn_step_by_step():
    found = region(Model({"z": "exp(x + y)"}), {"x": 0, "y": 0}, 2, 0.01)
    passed, failed = found.plot().axes[1].lines
    assert passed.get_ydata().tolist() == [scale for scale, _, ok in found.trials if ok]
    assert failed.get_ydata().tolist() == [scale for scale, _, ok in found.trials if not ok]


@pytest.mark.parametrize("inputs", [("x",), ("x", "y")])
def test_a_slice_shows_singular_zones_and_violated_signs(inputs):
    model = Model({"t": "1/x + y*w"}, domain={"x": (-1, 2), "y": (0, 1), "w": (0, 1)})
    cover = symphys.cover(model, 0.01, min_width=0.01)
    figure = cover.plot(*inputs, at={"w": 1}, rules="d(t, x, x) > 0")
    labels = [text.get_text() for text in figure.legends[0].texts]
    assert "singular" in labels and "d(t, x, x) > 0 fails" in labels
    with pytest.raises(ModelError, match="one or two"):
        cover.plot("x", "y", "w")


def test_sentences_give_the_models_signs_and_not_the_ripples_of_its_cover():
    model = Model({"y": "exp(12*x)", "z": "y * (2 + w)"}, domain={"x": (0, 1), "w": (0, 1)})
    cover = symphys.cover(model, 5000.0)
    assert (np.diff(cover.predict({"x": np.linspace(0, 1, 500), "w": 0.5})) < 0).any()
    assert {"z rises with x.", "z rises with w."} <= set(cover.explain().sentences)
    for part in cover.regions:
        assert not any(effect.negative for effect in part.explain().effects)


@pytest.mark.parametrize("tol", [1e-3, 1e-9])
def test_a_slopes_size_in_a_cover_does_not_depend_on_how_finely_it_is_cut(tol):
    model = Model({"z": "tanh(9*x) + w"}, domain={"x": (-1, 1), "w": (0, 1)})
    slopes = [e for e in symphys.cover(model, tol).explain().effects if e.kind == "slope"]
    assert [e.term for e in slopes] == ["Δx", "Δw"]
    assert [e.size for e in slopes] == pytest.approx([1, 0.5], rel=0.15)


def test_a_partial_cover_says_how_much_it_explains():
    cover = symphys.cover(Model({"y": "sqrt(x)"}), 0.01, {"x": (-3, 1)})
    assert "25% of it that is covered" in str(cover.explain())


def test_a_slice_outlines_a_smooth_peak():
    cover = symphys.cover(Model({"t": "1/((x - 1)**2 + 0.05)"}), 0.01, {"x": (-4, 4)})
    (outline,) = cover.plot().axes[0].patches
    left, right = np.unique(outline.get_xy()[:, 0])
    assert 0 < left < 1 < right < 2
