import numpy as np
import oracles
import pytest
from scipy import stats

from lqac_jax import InputError, Selection, ask, summaries

# 0 and 1 lie under 2, which lies under 3. 4 has the members of 0, and lies above it.
TYPES = (
    [(e, 0) for e in range(4)] + [(e, 1) for e in range(4, 10)] + [(e, 3) for e in range(10, 40)]
)
KB = oracles.make_kb([], TYPES, [(0, 4), (4, 2), (1, 2), (2, 3)], sizes=(40, 1, 5))


def _describe(degrees, background=40, has_known=True):
    summarizer = summaries.Summarizer(KB, np.arange(40) < background)
    return list(summarizer.describe(np.array([degrees.get(e, 0.0) for e in range(40)]), has_known))


@pytest.mark.parametrize("background", [40, 12])
def test_hand_worked_summary(background):
    first, second = _describe({0: 1, 1: 1, 2: 1, 4: 0.5, 5: 0.5}, background)
    p_value = min(1, 5 * stats.hypergeom.sf(2, background, 4, 4))
    assert first == pytest.approx((0, 0.75, 0.75, 0.75, p_value))
    assert second == pytest.approx((1, 0.2, 0.25, 1 / 6, 1))


def test_a_superclass_wins_when_the_answers_fill_it():
    assert [row.concept for row in _describe(dict.fromkeys(range(9), 1))] == [2]


def test_with_no_known_answer_the_likeliest_predictions_own_concept_leads():
    assert _describe({0: 0.1, 20: 0.3}, has_known=False)[0].concept == 3


def test_the_languages_around_switzerland(default_run):
    query = "inverse official_language some (borders value Switzerland)"
    assert [row.id for row in ask(default_run, query).concepts[:2]] == ["Romance", "West Germanic"]
    everyone, languages = (
        ask(default_run, query, Selection(background=own)).concepts[0] for own in (None, "language")
    )
    assert everyone.p_value < languages.p_value
    paper = ask(default_run, query, Selection(concepts="paper", top_k=None)).concepts
    assert {row.id: row.score for row in paper}["entity"] == 1
    with pytest.raises(InputError, match="In the background: Unknown concept"):
        ask(default_run, query, Selection(background="langauge"))
