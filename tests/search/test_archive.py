import math

from enumsr.fitting.fits import Fit
from enumsr.search.archive import Archive
from tests.reference import tree


def fit(text, loss):
    return Fit(tree(text), [], loss, 0)


def filled(fits, per_size=2, bars=None):
    archive = Archive(64, per_size, bars)
    return archive, [archive.offer(one) for one in fits]


def test_it_keeps_the_best_few_of_each_size():
    fits = [fit("c*x", 0.5), fit("c*y", 0.1), fit("c*z", 0.3), fit("c*x", 0.4), fit("c", 0.9)]
    archive, kept = filled(fits)
    assert kept == [True, True, True, False, True]
    assert archive.ranked() == [fits[1], fits[2], fits[4]]
    assert archive.best is fits[1]


def test_a_sentence_is_kept_once_with_its_best_fit():
    archive, kept = filled(
        [fit("c*x", 0.5), fit("c*x", 0.2), fit("c*x", 0.3), fit("c*y", math.inf)]
    )
    assert kept == [True, True, False, False]
    assert [one.loss for one in archive.ranked()] == [0.2]


def test_the_front_falls_in_loss_as_the_size_grows():
    fits = [fit("c*x*y + c", 0.01), fit("c", 0.9), fit("c*x + c", 0.6), fit("c*x", 0.5)]
    assert filled(fits)[0].front() == [fits[1], fits[3], fits[0]]


def test_a_job_keeps_only_what_the_whole_search_would():
    whole, _ = filled([fit("c*x", 0.1), fit("c*y", 0.2)])
    assert filled([fit("c*z", 0.3), fit("c*z", 0.15)], bars=whole.bars)[1] == [False, True]
