import json
import os
import re
import shutil
import subprocess
from base64 import b64decode
from html.parser import HTMLParser

import numpy as np
import pytest

import symphys
from symphys import Model, Net, Root
from symphys.reports.sentences import verdict

NAME = '</mtext><script>document.title="ran"</script> $x_ & "y"'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def result():
    x = np.linspace(0, 3, 20)
    equations = {
        "u": Net.from_weights([NAME], [[[1.0]], [[0.1]]], [[0], [0]]).freeze(),
        "r": Root("r^3 + r = u", (-9, 9)),
        "y": f"a * `{NAME}` * exp(-`{NAME}`) / (1 + r^2)",
    }
    with pytest.warns(symphys.RuleWarning):
        return symphys.fit(
            Model(equations, {"a": 1}),
            {NAME: x, "y": 2 * x * np.exp(-x)},
            rules=["y < 1", f"d(y, `{NAME}`) > 0"],
            enforce="none",
        )


def test_the_page_stands_alone_and_names_stay_text(result):
    page = Page(symphys.report(result))
    assert {"math", "img", "table"} <= page.tags and "script" not in page.tags
    assert all(link.startswith("data:") for link in page.links)
    assert NAME in page.text and "1 refuted, 1 proved" in page.text
    assert repr(result.audit[1].witness[NAME]) in page.text


def test_the_audit_runs_again_from_the_page_alone(result, tmp_path):
    link = Page(symphys.report(result.audit)).links[-1]
    (tmp_path / "audit.json").write_bytes(b64decode(link.partition(",")[2]))
    again = symphys.load(tmp_path / "audit.json").rerun()
    assert [finding.verdict for finding in again] == ["proved", "refuted"]


def test_a_fit_without_rules_claims_no_proof():
    line = symphys.fit(Model({"y": "a*x"}, {"a": 1}), {"x": [1, 2, 3], "y": [2, 4, 6.1]})
    assert "nothing is proved" in symphys.report(line)
    with pytest.raises(symphys.SymphysError, match="fit or an audit"):
        symphys.report(line.model)


def test_faults_come_first_and_then_the_error_on_new_rows():
    data = {"x": [1, 2, 3, 4, 5, 6], "y": [5.2, 4.9, 5.1, 4.8, 5.0, 5.1]}
    poor = symphys.fit(Model({"y": "a*b*x"}, {"a": 1, "b": 1}), data)
    opening = Page(symphys.report(poor).partition("</h1>")[2]).text.strip()
    assert opening.startswith("NO BETTER THAN THE MEAN") and "UNDETERMINED: a, b" in opening[:120]
    assert re.search(r"\d[\d.]*", opening)[0] == f"{poor.held_out_rmse:.3g}"


@pytest.mark.parametrize(
    ("rule", "sentence"),
    [
        ("d(y, x) > 0", "Proved: y always rises as x grows, everywhere in the domain where x>2."),
        ("0 <= d(y, x)", "Proved: y never falls as x grows"),
        ("d(y, x) <= 0", "Refuted: the rule that y never rises as x grows fails at x="),
        ("-d(y, x) > 0", "Refuted: the rule that y always falls as x grows"),
        ("d(y, x) > 1", "Proved: d(y, x) > 1,"),
        ("d(y, x, x) > 0", "Proved: d(y, x, x) > 0,"),
        ("d(y, x) == 0", "Refuted: the rule that d(y, x) == 0 fails"),
    ],
)
def test_a_verdict_is_one_plain_sentence(rule, sentence):
    (finding,) = symphys.audit(Model({"y": "x^2"}), rule, {"x": (-1, 3)}, where="x>2")
    assert verdict(finding).startswith(sentence)


def test_decisions_stand_alone_or_beside_their_own_fit(result):
    best = symphys.optimize(result, maximize="y", tol=0.01)
    plan = symphys.suggest(result)
    for shown, figures in ((best, 1), (plan, 1), ([result, best, plan], 4)):
        page = Page(symphys.report(shown))
        assert sum(link.startswith("data:image") for link in page.links) == figures
        assert NAME in page.text and "script" not in page.tags
    other = symphys.optimize(result.model.with_values({"a": 5}), maximize="y", tol=0.01)
    for wrong, message in (([result, other], "another model"), ([result] * 2, "one fit")):
        with pytest.raises(symphys.SymphysError, match=message):
            symphys.report(wrong)


def test_an_optimum_at_a_level_shows_only_the_fitted_equations():
    line = symphys.fit(Model({"y": "a*x"}, {"a": 1}), {"x": [1, 2, 3], "y": [2.1, 3.9, 6.1]})
    page = Page(symphys.report(symphys.optimize(line, "x", where="y >= 4", level=0.9)))
    assert "interval part" not in page.text and "value of" not in page.text
    held = json.loads(b64decode(page.links[-1].partition(",")[2]))["model"]
    assert Model.from_dict(held).params == line.model.params


def test_a_long_sum_can_break_and_loses_no_term():
    terms = " + ".join(f"sin({k}*x)" for k in range(100, 130))
    page = Page(symphys.report(symphys.audit(Model({"y": terms}), "y < 31", domain={"x": (0, 0)})))
    assert {"details", "wbr"} <= page.tags and all(f"{k}·x" in page.text for k in range(100, 130))


def test_notebooks_show_names_as_text(result):
    for shown in (result, result.model, result.audit):
        page = Page(shown._repr_html_())
        assert NAME in page.text and "script" not in page.tags


@pytest.mark.external
def test_a_browser_draws_the_page(result, tmp_path):
    symphys.report(result, tmp_path / "report.html")
    (tmp_path / "frame.html").write_text(
        """<iframe src="report.html" width="900" onload="
        const page = this.contentDocument, height = tag => page.querySelector(tag).clientHeight;
        document.body.textContent = JSON.stringify({
            title: page.title, images: [...page.images].map(image => image.naturalWidth),
            stacked: height('mfrac') / height('mn'),
            overflow: page.documentElement.scrollWidth > 900})"></iframe>"""
    )
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
        "--disable-background-networking",
        "--disable-component-update",
        "--allow-file-access-from-files",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    address = (tmp_path / "frame.html").as_uri()
    command = [shutil.which("chromium"), *flags, f"--user-data-dir={tmp_path / 'user'}", address]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    seen = json.loads(re.search("<body>(.*)</body>", dom, re.S)[1])
    assert seen["title"] == "Fit of y" and len(seen["images"]) == 2 and all(seen["images"])
    assert seen["stacked"] > 1.8 and not seen["overflow"]
