"""What the samples show before there is a map: their tracks, their blocks, and which of those jumped."""

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import screening
from fieldswarm.mapping.readings import Blocks, Tracks, means, median
from fieldswarm.swarm.records import Samples

WILD_SHARE = 0.005  # at either end, that does not count in the field's spread


class FirstLook:
    """Places count from `corner`, and values from `level` in units of `spread`. Flags are for each block."""

    def __init__(self, samples: Samples, corner: Floats, is_depth: bool, screened: bool) -> None:
        logged = samples.values + samples.levels
        kept = (samples.use == 1) | (not screened)
        self.usual_confidence = np.zeros(samples.robots.max() + 1)  # each source's best
        np.fmax.at(self.usual_confidence, samples.robots, samples.confidence.astype(float))

        rows = np.argsort(samples.robots, kind="stable")
        unwanted = samples.use[rows] == 0
        usual = self.usual_confidence[samples.robots[rows]]
        disowned = screening.disowned(logged[rows], samples.confidence[rows], usual, is_depth)
        causes = {"the log's column `use` says so": unwanted} | disowned
        out = np.any(list(causes.values()), 0) & (unwanted | ~kept[rows])
        out = unwanted if out.all() else out
        self.left_out: dict[str, Ints] = {cause: rows[flags & out] for cause, flags in causes.items()}
        self.tracks = Tracks(samples, rows[~out], corner)
        self._make_blocks(logged[self.tracks.rows], kept[self.tracks.rows])

    def _make_blocks(self, logged: Floats, kept: Bools) -> None:
        """No block reaches over a jump, so that each is good or bad as a whole."""
        tracks = self.tracks
        spikes, coded = (flags & ~kept for flags in screening.find_spikes(logged))
        sound = np.flatnonzero(~spikes)
        strides = np.diff(np.r_[0, tracks.steps_m.cumsum()][sound]) / tracks.stride_m
        jumps, leaps = np.zeros((2, len(tracks)))
        jumps[sound[1:]] = screening.jump_costs(logged[sound], strides)
        leaps[sound[1:]] = np.diff(logged[sound])
        leaps *= jumps > screening.SWITCH_COST / 2

        self.starts = starts = tracks.block_starts((leaps[1:] != 0) | np.diff(kept) | np.diff(spikes))
        self.step_m = tracks.length_m / len(starts)
        self.spikes = spikes[starts]
        self.coded = coded[starts]
        self.jumps = jumps[starts[1:]]
        self.kept = kept[starts]
        # With no map yet, a run is the less likely the longer it is.
        self.by_jumps = self.suspects(np.full(len(starts), -self.step_m / tracks.spacing_m / 2))
        self.believed = ~(self.by_jumps | self.spikes)
        self.believed |= not self.believed.any()

        usual = means(tracks.values, starts)[self.believed]
        self.level = median(usual)
        self.spread = float(np.clip(usual, *np.quantile(usual, [WILD_SHARE, 1 - WILD_SHARE])).std())
        if self.spread <= 1e-12 * abs(self.level):
            self.spread = abs(self.level) or 1.0
        scatter = np.zeros(len(tracks))
        scatter[sound] = screening.scatter(logged[sound] / self.spread)
        self.blocks = Blocks.of(tracks, starts, (tracks.values - self.level) / self.spread, scatter * ~kept)
        self.range = np.quantile(self.blocks.values[self.believed], [0, 1])
        self.leaps = leaps[starts] / self.spread  # from the reading before, where that is a jump, and otherwise 0

    def suspects(self, against: Floats) -> Bools:
        return screening.suspects(np.where(self.kept, -1e6, against), self.jumps)
