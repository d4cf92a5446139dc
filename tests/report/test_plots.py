from dataclasses import replace

import matplotlib
import pytest
from matplotlib.text import Text
from numpy.testing import assert_allclose

from kexp.data.target import Target
from kexp.errors import InputError
from kexp.report import plots
from kexp.report.plots.fonts import FAMILY, families_for
from kexp.results.comparison import compare
from tests.report.records import AWKWARD, BINARY, make_record, simulated
from tests.report.sweeps import make_sweep


def words(plot):
    return [text.get_text() for text in plot.findobj(Text)]


def test_the_truncated_curve_keeps_true_epochs_and_refits_its_range():
    record = make_record()
    mean = record.history.groupby("epoch")["val_loss"].mean()
    (axes,) = plots.curve(record, skip=10).axes
    *folds, line, best = axes.lines
    assert len(folds) == 4
    assert list(line.get_xdata()) == list(range(11, 41))
    assert_allclose(line.get_ydata(), mean.loc[11:])
    assert_allclose(best.get_xydata(), [[mean.idxmin(), mean.min()]])
    assert axes.get_ylim()[1] < mean[3]


def test_a_best_epoch_that_is_cut_off_is_named_but_does_not_stretch_the_plot():
    record = make_record()
    plot = plots.curve(record, skip=30)
    assert any(f"epoch {record.best_epoch} (cut off)" in text for text in words(plot))
    assert plot.axes[0].get_xlim()[0] > 30


@pytest.mark.parametrize("epochs", [1, 5, 11])
def test_a_run_too_short_to_truncate_is_shown_whole(epochs):
    plot = plots.curve(make_record(epochs=epochs), skip=10)
    assert len(plot.axes[0].lines[-2].get_xdata()) == epochs
    assert any("too short to cut 10 epochs" in text for text in words(plot))


def test_a_negative_skip_is_refused():
    with pytest.raises(InputError, match="--skip"):
        plots.curve(make_record(), skip=-1)


def test_a_fold_that_stopped_early_ends_where_it_stopped():
    record = make_record()
    stopped = replace(record, history=record.history.query("fold > 1 or epoch <= 5"))
    lines = plots.curve(stopped, skip=2).axes[0].lines
    assert [line.get_xdata()[-1] for line in lines[:5]] == [5, 40, 40, 40, 40]


def test_every_plot_names_a_simulated_table_and_labels_its_axes():
    binary, regression = simulated(make_record(BINARY)), simulated(make_record())
    sweep = make_sweep(best=binary)
    for plot in (
        *(draw(binary) for draw in (plots.curve, plots.training, plots.errors, plots.calibration)),
        *(draw(regression) for draw in (plots.errors, plots.residuals, plots.importance)),
        *(draw(sweep) for draw in (plots.progress, plots.hyperparameters, plots.width_against_rate)),
        *plots.ranking(binary),
        plots.comparison(compare({"real": make_record(), "simulated": regression})),
    ):
        assert "simulated table: hr-simulated" in words(plot)
        assert all(axes.get_xlabel() and axes.get_ylabel() for axes in plot.axes)


def test_awkward_names_are_drawn_as_they_are_and_inside_the_figure():
    record = make_record(Target(("y",), "multiclass", AWKWARD), columns=AWKWARD)
    for plot in (plots.errors(record), plots.importance(record), *plots.ranking(record)):
        assert plot._repr_png_().startswith(b"\x89PNG")
        assert {AWKWARD[1], "最高気温"} <= set(words(plot))
        drawn, (width, height) = plot.get_tightbbox(), plot.get_size_inches()
        assert 0 <= drawn.x0 < drawn.x1 <= width
        assert 0 <= drawn.y0 < drawn.y1 <= height


def test_a_legend_of_wide_names_stays_inside_the_figure():
    roc, _ = plots.ranking(make_record(Target(("y",), "multiclass", tuple(x * 30 for x in "MWQ"))))
    assert roc.get_tightbbox().x1 <= roc.get_figwidth()


def test_a_character_that_the_usual_font_lacks_is_drawn_in_one_that_has_it():
    assert families_for("é±") == [FAMILY]
    if len(families := families_for("気")) == 1:
        pytest.skip("no installed font has Japanese characters")
    (label,) = plots.importance(make_record(columns=("気",))).axes[0].get_yticklabels()
    assert label.get_fontfamily() == families


def test_two_hundred_columns_show_the_leading_twenty():
    record = make_record(columns=tuple(f"c{number}" for number in range(200)), folds=2)
    leading = record.importance.groupby("column")["increase"].mean().nlargest(20)
    (axes,) = plots.importance(record).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == list(leading.index)
    assert_allclose([bar.get_width() for bar in axes.patches], leading)


def test_the_users_matplotlib_settings_are_left_alone():
    with matplotlib.rc_context({"font.size": 30, "figure.constrained_layout.use": True}):
        assert plots.curve(make_record()).get_layout_engine() is None
        assert matplotlib.rcParams["font.size"] == 30


def test_a_sweep_without_a_width_has_no_plot_of_it():
    assert plots.width_against_rate(make_sweep(space={"learning_rate": {"log": True}})) is None
