"""The ways to code a table's text, among which the search of `PROMPTCV` chooses."""

from collections.abc import Iterable

import numpy as np
from sklearn.base import clone

from prompt_opt.common.partitions import Partitions
from prompt_opt.features.columns import other_slots
from prompt_opt.features.slots import MAX_WORDS, RichText, Words
from prompt_opt.features.table_encoder import TableEncoder, WeightedTable
from prompt_opt.models.many_labels import FEWEST_LABELS
from prompt_opt.models.prompt_search import Codings
from prompt_opt.selection.search import NEGLIGIBLE, Axis, Settings
from prompt_opt.targets.instances import Instances
from prompt_opt.targets.weights import as_counts

MOST_WEIGHTS = 20_000_000  # that character n-grams may add
# With many labels, n-grams take ten times the words' seconds, and must gain this much to be kept:
LEAST_GAIN = 0.005
GAIN_FOR_WORK = 6e-11  # and this much more for each multiply-add in a product with the words
# They were never seen to gain more than this, nor the least gain on texts of more words. There they are not tried.
LARGEST_GAIN = 0.02
MOST_WORDS = 20


def weighted_table(rows: Instances) -> WeightedTable:
    return rows.X, as_counts(rows.weights) if rows.weights.any() else rows.weights


def coded_by(encoder: TableEncoder, tables: Partitions[Instances]) -> Partitions[Instances]:
    """Learn the scaling of an encoder whose slots are fitted, and give the rows as it codes them."""
    return tables.map(Instances.with_features, encoder.fit_scaling(tables.map(weighted_table)).parts)


def _switch(name: str, value: object, price: float = 0.0) -> Axis:
    """A negligible gain is not worth more features. The share is for a loss that is small, or on its own scale."""
    return Axis([{}, {name: value}], share=0.02, most=NEGLIGIBLE, least=price, is_ordered=True)


class TextCodings(Codings):
    """`data` is `tables` as `encoder` codes it. Each of the encoder's `undecided` settings that applies is an axis."""

    def __init__(
        self, tables: Partitions[Instances], encoder: TableEncoder, data: Partitions[Instances], undecided: list[str]
    ) -> None:
        super().__init__(data)
        self.tables = tables
        self.coded: dict[frozenset, tuple[TableEncoder, Partitions[Instances]]] = {frozenset(): (encoder, data)}
        n_texts = sum(type(slot) in (Words, RichText) for slot in other_slots(encoder.columns_).values())
        n_labels = data.each(lambda rows: rows.grades.shape[1])[0]
        self.axes = []
        if "shared_vocabulary" in undecided and n_texts > 1:
            self.axes.append(_switch("shared_vocabulary", True))
        price = 0.0
        if n_labels >= FEWEST_LABELS:
            n_words = data.total(lambda rows: rows.X.size)
            price = LEAST_GAIN + GAIN_FOR_WORK * n_words * n_labels if n_words <= MOST_WORDS * data.total(len) else 1
        if "ngrams" in undecided and encoder.short_texts_ and price <= LARGEST_GAIN:
            self.axes.append(_switch("ngrams", min(MAX_WORDS, MOST_WEIGHTS // n_labels), price))

    def sample(self, rows: np.ndarray) -> "TextCodings":
        tables, data = (Partitions[Instances]([each.only[rows]]) for each in (self.tables, self.first))
        sample = TextCodings(tables, self.encoder(()), data, [])
        sample.axes = self.axes
        return sample

    def encoder(self, coding: Iterable[str]) -> TableEncoder:
        return self.coded[frozenset(coding)][0]

    def changes_nothing(self, coding: Settings) -> bool:
        """N-grams are for short texts, and joined ones may no longer be short."""
        return "ngrams" in coding and not self.encoder(coding.keys() - {"ngrams"}).short_texts_

    def data(self, coding: Settings) -> Partitions[Instances]:
        if frozenset(coding) not in self.coded:
            encoder = clone(self.encoder(())).set_params(**coding).fit_slots(self.tables.map(weighted_table))
            self.coded[frozenset(coding)] = encoder, coded_by(encoder, self.tables)
        return self.coded[frozenset(coding)][1]
