import pickle
import shutil

import matplotlib
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

from benchmarks.densities import THESIS
from enumsr import InputError, SymbolicDensity, SymbolicRegressor
from tests.reference import with_slow

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = "<script>console.error(1)</script> $\\x$ \"'&"


def regressor(columns, law, **settings):
    generator = np.random.default_rng(0)
    X = pd.DataFrame(generator.uniform(1, 3, (40, len(columns))), columns=columns)
    y = pd.Series(law(*X.to_numpy().T) + generator.normal(0, 0.05, 40), name="=<b>y")
    return SymbolicRegressor(budget=1000, n_jobs=1, top=3, **settings).fit(X, y)


def density(X):
    return SymbolicDensity(budget=200, n_jobs=1, top=2).fit(X)


MODELS = {
    "one input": lambda: regressor([MARKUP], lambda x: 1 / (x - 0.8), holdout=0.2),
    "several inputs": lambda: regressor(["a", "温度", MARKUP], lambda a, b, c: a * b / c),
    "constant": lambda: regressor(["a", "b"], lambda a, b: 0 * a),
    "1-D": lambda: density(pd.Series(np.random.default_rng(0).gamma(2, size=500), name=MARKUP)),
    "2-D": lambda: density(THESIS["mixture"].draw(1000, np.random.default_rng(0))),
    "4-D": lambda: density(THESIS["product-4"].draw(1000, np.random.default_rng(0))),
}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.mark.xdist_group("browser")
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
@pytest.mark.parametrize("name", with_slow(MODELS, slow=("2-D", "4-D")))
def test_the_report_opens_offline_without_an_error(name, browser, tmp_path):
    (model := MODELS[name]()).report(path := tmp_path / "report.html")
    page, problems, requests = browser.new_page(offline=True), [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert (problems, requests) == ([], [path.as_uri()])
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 5)")
    assert page.locator("script, b").count() == 0
    text = page.inner_text("body")
    assert model.result_.chosen.rounded in text
    assert f"{type(model).__name__}(budget=" in text
    assert (MARKUP in text) == (MARKUP in model.result_.variables.values())
    assert ("has a singularity" in text) == (name == "one input")


def test_the_report_explains_each_typeset_symbol(tmp_path):
    model = regressor(["T² (s²)", "温度"], lambda a, b: a * b)
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert f'alt="{model.result_.chosen.rounded}"></figure>' in page
    for name in ("T² (s²)", "温度", "=&lt;b&gt;y"):
        assert f'alt="Its typeset symbol"> is the column “{name}”' in page


def test_a_report_repeats_and_a_notebook_gets_the_front(tmp_path):
    model = MODELS["one input"]()
    model.report(tmp_path / "a.html")
    model.report(tmp_path / "b.html")
    assert (tmp_path / "a.html").read_bytes() == (tmp_path / "b.html").read_bytes()
    table = model._repr_mimebundle_()["text/html"]
    assert table == model._repr_html_()
    assert all(row.rounded in table for row in model.front_)
    assert "SymbolicRegressor" in SymbolicRegressor()._repr_html_()


def test_plot_draws_the_selected_row_and_a_stored_model_needs_its_data():
    matplotlib.use("agg")
    x = np.linspace(1, 2, 20)[:, None]
    model = SymbolicRegressor(budget=300).fit(x, 3 * x[:, 0] ** 2)
    for shown in (model, model.select(1)):
        grid, curve = shown.plot().axes[0].lines[0].get_data()
        np.testing.assert_allclose(curve, shown.predict(grid[:, None]))
    stored = pickle.loads(pickle.dumps(model))
    with pytest.raises(InputError, match="holds no data"):
        stored.plot()
    assert len(stored.plot(X=x, y=x[:, 0]).axes) == 2
