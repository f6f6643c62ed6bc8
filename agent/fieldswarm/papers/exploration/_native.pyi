from fieldswarm.arrays import Floats

class Lasso:
    def __init__(self, gram: Floats, start: Floats) -> None: ...
    def solve(self, moments: Floats, penalties: Floats) -> Floats: ...

class Admm:
    def message(self) -> Floats: ...
    def weights(self) -> Floats: ...
    def dual(self) -> Floats: ...
    def advance(self, team_sum: Floats) -> None: ...

class ExampleAdmm(Admm):
    def __init__(
        self,
        metric: Floats,
        response: Floats,
        moments: Floats,
        agents: int,
        penalties: Floats,
        start: Floats,
        state: Floats,
    ) -> None: ...

class FeatureAdmm(Admm):
    def __init__(
        self,
        columns: Floats,
        gram: Floats,
        targets: Floats,
        compliance: Floats,
        team_compliance: Floats,
        penalties: Floats,
        start: Floats,
        state: Floats,
    ) -> None: ...

class ExampleTerms:
    def __init__(self, covariance: Floats, rows: Floats, overlaps: Floats, prior: Floats, /) -> None: ...
    def terms(self) -> tuple[Floats, Floats, Floats]: ...
    def pretend(self, candidate: int, heights: Floats, precision: float, /) -> None: ...

def feature_terms(
    precision: Floats, covariances: Floats, features: Floats, prior: Floats, /
) -> tuple[Floats, Floats, Floats]: ...
