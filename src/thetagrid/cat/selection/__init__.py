"""Item selection. A rule is a `Selection`; most are a `Criterion`, which scores every available item."""

from thetagrid.cat.selection.criterion import Selection
from thetagrid.cat.selection.custom import CustomCriterion
from thetagrid.cat.selection.difficulty import NearestDifficulty, Stratified
from thetagrid.cat.selection.expected import ExpectedInformation, ExpectedVariance
from thetagrid.cat.selection.information import CategoryInformation, MaxInformation
from thetagrid.cat.selection.progressive import Progressive
from thetagrid.cat.selection.unadaptive import FixedForm, RandomSelection
from thetagrid.cat.selection.weighted import (
    KullbackLeibler,
    LikelihoodInformation,
    PosteriorInformation,
    PosteriorKullbackLeibler,
)

SELECTION_RULES: dict[str, type[Selection]] = {
    "max-info": MaxInformation,
    "category-info": CategoryInformation,
    "likelihood-info": LikelihoodInformation,
    "posterior-info": PosteriorInformation,
    "expected-info": ExpectedInformation,
    "min-variance": ExpectedVariance,
    "kl": KullbackLeibler,
    "posterior-kl": PosteriorKullbackLeibler,
    "nearest-difficulty": NearestDifficulty,
    "a-stratified": Stratified,
    "progressive": Progressive,
    "random": RandomSelection,
    "fixed": FixedForm,
    "custom": CustomCriterion,
}
