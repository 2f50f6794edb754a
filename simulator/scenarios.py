"""The paper's seven scenarios (section 4.2), and others of their kind."""

import re
from typing import Literal, NamedTuple

from ..engine.errors import BirchlogError
from ..engine.queries.principal_plane import MAX_PLANE_CLUSTERS

EXPERT = "expert"
"""The scenario in which the expert takes the agent's place."""
FEW_CLASSES_MIN_IMAGES = 5
MANY_CLASSES_MIN_IMAGES = 2

Choice = Literal["random", "closest"]


class Scenario(NamedTuple):
    """How the agent chooses and judges clusters."""

    shown: Choice
    """How up to 30 clusters get onto the principal plane."""
    chosen: Choice
    """How the agent picks among those."""
    clusters: int
    """The paper's c: how many it picks in a round."""
    min_images: int
    """The paper's MinImages: a cluster has a class only if it shows more of its items than this."""


PAPER_SCENARIOS = {
    "1": Scenario("closest", "closest", 5, FEW_CLASSES_MIN_IMAGES),
    "2": Scenario("random", "random", 5, FEW_CLASSES_MIN_IMAGES),
    "3": Scenario("random", "random", 10, FEW_CLASSES_MIN_IMAGES),
    "4": Scenario("closest", "random", 5, MANY_CLASSES_MIN_IMAGES),
    "5": Scenario("random", "random", 5, MANY_CLASSES_MIN_IMAGES),
    "6": Scenario("closest", "random", 10, MANY_CLASSES_MIN_IMAGES),
    "7": Scenario("random", "random", 10, MANY_CLASSES_MIN_IMAGES),
}


def find_scenario(name: str, class_count: int) -> Scenario:
    """Return the scenario `name`: a number of the paper's, `random:C` or `closest:C`.

    Raises:
        BirchlogError: There is no such scenario.
    """
    if name in PAPER_SCENARIOS:
        return PAPER_SCENARIOS[name]
    match = re.fullmatch(r"(random|closest):([1-9][0-9]?)", name)
    if not match or int(match[2]) > MAX_PLANE_CLUSTERS:
        raise BirchlogError(
            f"There is no scenario {name!r}. Choose from 1 to 7, {EXPERT}, or random:C or "
            f"closest:C for C clusters a round, at most {MAX_PLANE_CLUSTERS}."
        )
    choice: Choice = "random" if match[1] == "random" else "closest"
    min_images = (
        FEW_CLASSES_MIN_IMAGES if class_count <= MAX_PLANE_CLUSTERS else MANY_CLASSES_MIN_IMAGES
    )
    return Scenario(choice, choice, int(match[2]), min_images)
