import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from thetagrid.runner.plan import Plan
from thetagrid.runner.tasks import SIMULATORS_KEPT, Outcome


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=70)), st.randoms(use_true_random=False))
def test_every_missing_cell_is_handed_out_once(done, random):
    wanted = np.array([random.randint(0, done.shape[1]) for _ in done])
    plan, times = Plan(done, wanted, np.full(len(done), 0.01), 8), done.astype(int)
    setbacks = 5
    while plan:
        pieces = plan.take(random.choice([0.001, 0.1, 3]))
        if (setbacks := setbacks - 1) > 0:
            plan.take_back(pieces.pop())
            condition = random.randrange(len(done))
            wanted[condition] = random.randint(int(wanted[condition]), done.shape[1])
            plan.want(condition, wanted[condition])
        for condition, replications in pieces:
            times[condition, np.array(replications) - 1] += 1
        plan.learn([Outcome(piece, seconds=0.01 * len(piece.replications)) for piece in pieces])
    np.testing.assert_array_equal(times, done | (np.arange(done.shape[1]) < wanted[:, None]))


def test_a_large_grid_is_worked_through_a_few_conditions_at_a_time():
    plan = Plan(np.zeros((500, 1000), bool), np.full(500, 1000), np.full(500, 0.1), 8)
    conditions = {piece.condition for _ in range(200) for piece in plan.take(1.0)}
    assert conditions == set(range(SIMULATORS_KEPT))
