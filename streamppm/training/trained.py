"""All that a model holds, and the lists that follow from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from streamppm.errors import RunWarning
from streamppm.predictive.rounding import Rounding, special
from streamppm.training.conjugate import Singles
from streamppm.training.factors import Factors, FactorSide
from streamppm.training.matrix import Positions, locate
from streamppm.training.top_items import Lists, TopItems
from streamppm_connectors.reading import as_stored_text, id_keys, is_bytes
from streamppm_native.arrays import Floats, Ints, Mask

VANISHED = 1e-3  # of the typical length of a vector
NOT_FOR_RANKING = RunWarning(
    "not_for_ranking",
    "This model predicts values, and such a model's lists often lose to popularity. For lists, "
    "fit with --task rank and the default method.",
)


class Ids(NamedTuple):
    """Ascending keys, and the log's own id for each."""

    keys: Ints
    ids: pa.Array
    may_be_text: bool = False  # ids that were stored as bytes may have the keys of text

    def keys_of(self, ids: pa.Array) -> Ints:
        keys = id_keys(ids)
        if not (self.may_be_text and is_bytes(ids.type)):
            return keys
        of_text = id_keys(as_stored_text(ids))
        return np.where(
            (locate(self.keys, keys) < 0) & (locate(self.keys, of_text) >= 0), of_text, keys
        )


def has_vanished(side: FactorSide) -> Mask:
    """Under a prior of mean 0, such a vector's direction is only what is left of its start."""
    squares = np.einsum("nk,nk->n", side.flat, side.flat)
    return np.asarray(squares <= VANISHED**2 * squares.mean())


@dataclass(frozen=True)
class Trained:
    """User u's logged items are `seen_items[seen_starts[u]:seen_starts[u + 1]]`."""

    description: dict[str, Any]
    factors: Factors
    bounds: tuple[float, float] | None
    users: Ids
    items: Ids
    seen_starts: Ints
    seen_items: Positions
    popularity: Ints  # each item's users: those who clicked it, or who rated it
    popular_now: Floats | None = None  # each item's recent share of them, if exposure moves
    own_scores: Singles | None = None  # what each seen item gains in lists that may hold it

    @property
    def is_of_clicks(self) -> bool:
        return not (self.bounds or self.description["absent"])

    @property
    def predicts_values(self) -> bool:
        """It learned nothing from absent cells, and so nothing of what users choose."""
        return bool(self.bounds) or self.description["absent"] == "missing"

    @cached_property
    def rounding(self) -> Rounding | None:
        """Only a model of logarithms has one."""
        facts = self.description["priors"].get("rounding")
        return Rounding(**facts) if facts else None

    @cached_property
    def _typical_sd(self) -> float:
        """One serves all pairs, so that predictions keep the order of the scores."""
        return self.factors.typical_sd(self.seen_starts, self.seen_items)

    def sds(self, users: Ints, items: Ints) -> Floats:
        """Of the values, noise included."""
        sds = self.factors.predictive_sds(users, items)
        return self.rounding.sd(self.factors.scores(users, items), sds) if self.rounding else sds

    def interval(self, users: Ints, items: Ints, level: float) -> tuple[Floats, Floats]:
        means, sds = self.factors.scores(users, items), self.factors.predictive_sds(users, items)
        if self.rounding:
            return self.rounding.interval(means, sds, level)
        reach = special().ndtri((1 + level) / 2) * sds
        return self.expected(means - reach), self.expected(means + reach)

    def expected(self, scores: Floats) -> Floats:
        """Scores on the scale of the log's values."""
        if self.rounding:
            return self.rounding.typical(scores, self._typical_sd)
        if self.description["log1p"]:
            return np.expm1(scores)
        return scores.clip(*self.bounds) if self.bounds else scores

    @cached_property
    def is_blank(self) -> Mask:
        """Of the users. It knows nothing of one who has no clicks, or shares none with others."""
        return has_vanished(self.factors.users) & self.is_of_clicks

    @cached_property
    def by_score(self) -> TopItems:
        seen = self.seen_starts, self.seen_items, self.own_scores
        return TopItems(self.factors, self.popularity > 0, *seen)

    @cached_property
    def by_popularity(self) -> TopItems:
        """An item's score is the share of the users who have it, or would at its present pace."""
        everyone = np.broadcast_to(1.0, (len(self.users.keys), 1))
        now, ever = self.popular_now, self.popularity
        shares = (ever if now is None else now * ever.sum())[:, None] / len(everyone)
        users, items = (
            FactorSide.point(each, np.ones(1), np.eye(1)) for each in (everyone, shares)
        )
        seen = self.seen_starts, self.seen_items, self.own_scores
        return TopItems(Factors(users, items), ever > 0, *seen)

    def lists(self, users: Ints, are_new: Mask, n: int, include_seen: bool = False) -> Lists:
        """With expected values for scores. New and blank users get the most popular items."""
        items, scores = self.by_score.of(users, n, include_seen)
        lists = Lists(items, self.expected(scores))
        if (rows := are_new | (self.is_blank[users] & (users >= 0))).any():
            lists.items[rows], lists.scores[rows] = self.by_popularity.of(
                users[rows], n, include_seen
            )
        return lists
