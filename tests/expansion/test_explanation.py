import numpy as np
import pytest

from symphys import Model
from symphys.display import png
from symphys.errors import ModelError
from symphys.expansion.cover import build_cover
from symphys.expansion.polynomial import Polynomial
from symphys.expansion.region import region
from symphys.expansion.taylor import taylor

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
    cover = build_cover(Model({"y": "sin(x)"}), 1e-8, {"x": (0, 2 * np.pi / 3)})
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
    cover = build_cover(model, 0.01, min_width=0.01)
    figure = cover.plot(*inputs, at={"w": 1}, rules="d(t, x, x) > 0")
    labels = [text.get_text() for text in figure.legends[0].texts]
    assert "singular" in labels and "d(t, x, x) > 0 fails" in labels
    with pytest.raises(ModelError, match="one or two"):
        cover.plot("x", "y", "w")
