import numpy as np

from enumsr.expression.evaluation import evaluate
from enumsr.fitting.fits import FINAL, Fit, fit_trees
from enumsr.fitting.weighted import weighted_rows
from enumsr.search.queue import Queue, QueueEntry, semantic_hashes
from tests.reference import COLUMNS, tree


def entry(text, loss, breadth=0, transform=0):
    return QueueEntry(Fit(tree(text), [], loss, 0), transform, breadth, 0)


def served(*entries):
    queue = Queue(64, 1.0)
    for waiting in entries:
        queue.push(waiting)
    return [entries.index(next_entry) for next_entry in iter(queue.pop, None)]


def test_every_entry_is_served_once_and_the_better_of_one_size_first():
    assert served(entry("c*x", 0.5), entry("c*y", 0.1), entry("c*z", 0.3)) == [1, 2, 0]


def test_a_long_close_fit_does_not_wait_for_all_short_poor_ones():
    poor = [entry("c*x", 0.9 + number / 1000) for number in range(30)]
    assert served(*poor, entry("c*x*sin(c*y) + c", 1e-6)).index(30) < 5


def test_a_short_fit_does_not_wait_for_all_long_close_ones():
    close = [entry("c*x*sin(c*y + c) + c*z + c", 1e-4 * (1 + number)) for number in range(30)]
    assert served(*close, entry("c*x", 0.5)).index(30) < 5


def test_a_wider_visit_comes_later_and_an_exact_fit_at_once():
    order = served(
        entry("c*x", 0.1, breadth=2), entry("c*y", 0.1), entry("c*x*sin(c*y) + c*z", 0.0)
    )
    assert order == [2, 1, 0]


def hashes(target, *texts):
    data = weighted_rows(COLUMNS, target, np.ones(len(target)))
    return semantic_hashes(fit_trees(list(map(tree, texts)), data, FINAL), data)


def test_spellings_of_one_function_share_their_semantic_hash():
    target = evaluate(tree("exp(x)/y"), COLUMNS)
    assert len(set(hashes(target, "c*x*y + c*y", "c*y*(c*x + c)", "c*x*y*(c + c/x)"))) == 1
    assert len(set(hashes(target, "c*exp(c*x)/y", "c*exp(c*x)/y + c*z"))) == 1


def test_other_functions_with_the_same_loss_do_not():
    columns = np.hstack([COLUMNS, COLUMNS[[1, 0, 2]]])  # x and y are interchangeable
    data = weighted_rows(columns, columns[0] + columns[1], np.ones(80))
    fits = fit_trees([tree("c*x"), tree("c*y")], data, FINAL)
    assert abs(fits[0].loss - fits[1].loss) < 1e-12
    assert len(set(semantic_hashes(fits, data))) == 2
