"""The default detector's model of a system, which says how each series stands and learns from each window."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from faultstream.detectors.base import Baseline, Columns, Condition, Floats, Indices, Mask, State, Window
from faultstream.detectors.default.bursts import PERIODS, Bursts
from faultstream.detectors.default.cycles import Cycles
from faultstream.detectors.default.echoes import Echoes
from faultstream.detectors.default.episodes import Episodes
from faultstream.detectors.default.expectation import Reading
from faultstream.detectors.default.harm import Symptoms
from faultstream.detectors.default.learning import learn_levels, learn_spreads
from faultstream.detectors.default.levels import FIT_ROWS, MIN_VALUES, Levels, usable
from faultstream.detectors.default.load import Load
from faultstream.detectors.default.moves import FAINT, OUT, Moves
from faultstream.detectors.default.parts import DAY_S
from faultstream.detectors.default.presence import Presence, omissions
from faultstream.detectors.default.tuning import DefaultTuning
from faultstream.detectors.meaning import Roles
from faultstream.series import metric_of

_STILL_OUT = (FAINT + OUT) / 2  # A series that ails goes on doing so down to this size.
_NEXT_TO_NOTHING = 0.02  # A level this low is shown as zero, as after one stray error.
# A harmful latency needs only this share of its bar after three windows. A typical one needs that after six.
_HARM_PROOF = (0.8, 0.5)
_LONE_STEP_S = 120  # A window this long is an average already, so it may count by itself.
_LONE_MARGIN = 1.1
_BLIP_WINDOWS, _MAX_BLIP_S = 5, 60  # A latency pages once it has outlasted these windows, or this time.
_DEPLOY_WINDOWS, _DEPLOY_S = 10, 300  # A rollout is given the longer of these.
_PLAIN = 1.5  # A move of this size needs no second sample from a slow scrape, only a second window.
_RARE = 0.2  # On its own scale, a series below this level is usually zero. A count has the unit 1.
_BUSY_REQUESTS = 1.0
_STUCK_WINDOWS = 3
_GOOD_SIDE = 2.0  # A resource that moves the good way must go this many times as far.
_FREED_FADE = 0.97  # Each half hour leaves this share of the freed series in the count of series.
_PARTS: dict[str, Any] = {
    "levels": Levels,
    "cycles": Cycles,
    "bursts": Bursts,
    "episodes": Episodes,
    "presence": Presence,
    "echoes": Echoes,
}


@dataclass
class Normal:
    """Call `measure` and then `learn` for each window."""

    tuning: DefaultTuning
    step_s: float
    rarity: float
    """A false alert is allowed once in exp(rarity) windows."""
    windows: int
    levels: Levels
    cycles: Cycles
    bursts: Bursts
    episodes: Episodes
    presence: Presence
    echoes: Echoes
    freed: float = 0.0
    """How many freed series still count among the chances of a false alert, so that no bar drops at once."""
    _columns: Columns | None = field(default=None, init=False)

    @classmethod
    def around(cls, levels: Levels, step_s: float, rarity: float) -> Self:
        """Start from these levels, with no memory of any window."""
        parts = {
            name: part.empty(len(levels.unit), levels.tuning)
            for name, part in _PARTS.items()
            if part is not Levels
        }
        return cls(levels.tuning, step_s, rarity, 0, levels, **parts)

    @classmethod
    def fit(cls, baseline: Baseline, tuning: DefaultTuning) -> Self:
        times, columns = baseline.times.tolist(), baseline.columns
        step_s = float(np.median(np.diff(times)))
        rarity = max(1.0, math.log(3600 / step_s) - math.log(baseline.false_alerts_per_hour))
        normal = cls.around(Levels.fit(baseline.values, columns.roles, tuning), step_s, rarity)
        period_s, seen = min(DAY_S, (times[-1] - times[0]) / (PERIODS - 1)), normal.levels.seen.copy()
        for row, (time, values) in enumerate(zip(times, baseline.values, strict=True), 1):
            normal.bursts.move_to(time, period_s)
            normal.learn(normal.measure(Window(time, values, columns)), columns, in_baseline=True)
            if row == min(len(times), FIT_ROWS):  # These rows were counted by the fit already.
                normal.levels.seen = seen
        normal.bursts.end_period(times[-1] + DAY_S, is_baseline=period_s < DAY_S)
        normal.bursts.share_habits(columns)
        return normal

    def keep(self, kept: Indices) -> None:
        width = len(self.levels.unit)
        for name in _PARTS:
            getattr(self, name).keep(kept)
        self.freed += width - len(self.levels.unit)
        self._columns = None

    def unshare(self) -> None:
        for name in _PARTS:
            getattr(self, name).unshare()

    def snapshot(self) -> State:
        parts = {name: getattr(self, name).snapshot() for name in _PARTS}
        return parts | {name: getattr(self, name) for name in ("step_s", "rarity", "windows", "freed")}

    @classmethod
    def restore(cls, state: State, tuning: DefaultTuning) -> Self:
        parts = {name: part.restore(state[name], tuning) for name, part in _PARTS.items()}
        return cls(
            tuning, state["step_s"], state["rarity"], state["windows"], **parts, freed=state.get("freed", 0.0)
        )

    def usual(self, moves: Moves) -> Floats:
        recent, slow = self.levels.level
        level = np.where(moves.reading.creeping, slow, recent)
        usual = self.levels.unscaled(level * (np.abs(level) > _NEXT_TO_NOTHING))
        return np.where(self.levels.seen > 0, usual, np.nan)

    def measure(self, window: Window) -> Moves:
        columns, roles = window.columns, window.columns.roles
        values = usable(window.values, roles)
        self._prepare(window, values)
        spread, run_spread = self.levels.spreads(self._least, roles)
        # A resource that has fallen and stays down is not excused whenever the load happens to dip.
        has_fallen = (self.episodes.age >= _STUCK_WINDOWS) & (self.episodes.means[1] < self.levels.level[0])
        stuck = has_fallen & ~roles.symptom
        reading = Reading.of(values, columns, self.levels, self._load, self.cycles.band, spread, stuck)
        deviation = reading.deviation(self.levels, roles)
        deviation *= (self.presence.probation == 0) | ~roles.up
        # Healthy values exceed this many spreads, in any of the series, at the accepted rate.
        edge = math.sqrt(2 * math.log(self._chances())) * (
            1 + (_GOOD_SIDE - 1) * (deviation * self._resource_bad < 0)
        )
        bar, run_bar = edge * spread, edge * run_spread
        size, glimpse = self._sizes(deviation, bar, run_bar, roles)
        echoes = self.echoes.find(values, self.step_s, self.windows) & (glimpse < _PLAIN)
        size[echoes] = self.episodes.size[echoes]
        deployed = self.episodes.deployed_until > window.time
        size[deployed] = glimpse[deployed] = 0.0
        ailing = self._ailing(reading, deviation, size, columns)

        displacement = np.abs(reading.displaced) / bar * ~(reading.improved | roles.traffic)
        conditions = ((displacement > 1) | (size > OUT)).astype(np.int8)
        if ailing.any():
            conditions[ailing] = Condition.HARMFUL
            conditions[self._blips(np.flatnonzero(ailing & self._may_blip), window)] = Condition.AILING
        self._bridge_flaps(size, conditions, bar, reading.present)
        omitted = omissions(reading.present, columns) & (self.levels.seen >= MIN_VALUES)
        omitted[list(window.unread)] = False
        vanished = self.presence.fill_gaps(size, conditions, reading.present, omitted, self.episodes, roles)
        self._mark_settled(conditions, deployed)
        return Moves(
            reading,
            spread,
            deviation,
            bar,
            size,
            glimpse,
            displacement,
            conditions,
            ailing,
            omitted,
            vanished,
            echoes,
            deployed,
        )

    def learn(
        self, moves: Moves, columns: Columns, *, alarming: bool = False, in_baseline: bool = False
    ) -> None:
        reading, episodes, roles = moves.reading, self.episodes, columns.roles
        self.windows += 1
        # A job may slow a service every night, but failures are harm however regular they are.
        is_failing = (moves.ailing | (episodes.ailed > 0)) & (roles.up | roles.errors | roles.success)
        self.cycles.add(np.where(is_failing, np.nan, reading.scaled) if is_failing.any() else reading.scaled)
        self.presence.learn(reading.present, moves.omitted, roles.up & (reading.values == 0), self.windows)
        if (away := np.flatnonzero((moves.size > OUT - (OUT - FAINT) * alarming) | (episodes.age > 0))).size:
            does_harm = (
                moves.ailing
                | (moves.conditions == Condition.HARMFUL)
                | (moves.conditions == Condition.RESTING)
            )
            episodes.follow(away, reading.scaled[away], moves.size[away] > FAINT, does_harm[away])
        episodes.size, episodes.condition = moves.size, moves.conditions
        # Harm never becomes a habit, or a fault that is injected often would no longer be seen.
        is_harm = (episodes.ailed > 0) & (roles.named | roles.traffic)
        self.echoes.learn(reading.values, self.windows)
        is_new = reading.present & ~moves.echoes
        habitual = is_new & (~is_harm | in_baseline)
        self.bursts.add(moves.deviation, is_new, habitual, 2 * moves.spread, roles.named)
        # A leak would otherwise widen the spread as fast as it grows.
        is_moving = episodes.is_away | self.bursts.has_stayed_beyond(moves.spread, reading.bad)
        learn_levels(self.levels, moves, roles, episodes.is_away, self.step_s)
        learn_spreads(self.levels, moves, self._least, is_moving)
        has_settled = (moves.conditions == Condition.SETTLED) | (moves.conditions == Condition.ENDURED)
        if has_settled.any():
            self._settle(np.flatnonzero(has_settled), moves, columns)

    def _prepare(self, window: Window, values: Floats) -> None:
        columns, roles = window.columns, window.columns.roles
        if columns is not self._columns:
            self._widen(columns)
            self._columns, self._load, self._least = columns, Load(columns), self.levels.least_spread(roles)
            factor = np.where(roles.is_tail, self.tuning.tail_factor, self.tuning.latency_factor)
            self._harm = np.where(roles.latency, np.log(factor), np.inf)
            self._proof = np.where(roles.is_tail, _HARM_PROOF[0], [[_HARM_PROOF[0]], [_HARM_PROOF[1]]])
            self._may_blip = roles.named & ~(roles.up | roles.errors | roles.success | roles.requests)
            self._resource_bad = roles.bad * ~(roles.symptom | roles.traffic)
        if np.nan_to_num(values[self.levels.unit == 0]).any():
            self.levels.choose_scales(values[None], roles)
            self._least = self.levels.least_spread(roles)
        if self.cycles.move_to(window.time):
            self.freed *= _FREED_FADE
        self.bursts.move_to(window.time)
        for service in window.deployed:
            resources = (columns.service_index == service) & ~roles.symptom & ~roles.traffic
            self.episodes.deployed_until[resources] = window.time + max(
                _DEPLOY_S, _DEPLOY_WINDOWS * self.step_s
            )

    def _widen(self, columns: Columns) -> None:
        known, width, levels = len(self.levels.unit), len(columns.series), self.levels
        if width == known:
            return
        for name in _PARTS:
            getattr(self, name).widen(width)
        self.freed = max(0.0, self.freed - (width - known))
        # An error series often appears with its first error, so it rises from zero unless its service is new.
        is_known = np.append(columns.highest_by_service(levels.seen >= MIN_VALUES) > 0, True)
        born = columns.roles.errors & is_known[columns.reporter_index] & (np.arange(width) >= known)
        levels.choose_scales(np.where(born, 0.0, np.nan)[None], columns.roles)
        levels.seen[born] = MIN_VALUES

    def _chances(self) -> float:
        """How many values there are for each false alert that is allowed."""
        return max(len(self.levels.unit) + self.freed, 1) * math.exp(min(self.rarity, 100))

    def _lone_margin(self) -> float:
        """How far past its habit one window must go. A short past has shown little of a heavy tail."""
        if self.step_s < _LONE_STEP_S:
            return math.inf
        remembered = max(1, min(self.windows, PERIODS * DAY_S / self.step_s / 2))
        return _LONE_MARGIN * math.pow(max(1.0, self._chances() / remembered), 0.25)

    def _sizes(self, deviation: Floats, bar: Floats, run_bar: Floats, roles: Roles) -> tuple[Floats, Floats]:
        distance = np.abs(deviation)
        run_bars = np.minimum(run_bar, np.maximum(self._harm, self._proof * run_bar))
        size, glimpse = np.zeros(len(bar)), distance / bar
        if (at := np.flatnonzero(distance > FAINT * run_bars[-1])).size:
            bars = np.vstack([bar[at], run_bars[:, at]])
            # A resource's rate that is usually zero counts rare events, such as collections, so it must last.
            is_rare = (np.abs(self.levels.level[0, at]) < _RARE) & (self.levels.unit[at] != 1)
            bars[:2, is_rare & roles.resource[at]] = np.inf
            size[at], glimpse[at] = self.bursts.judge(at, deviation[at], bars, self._lone_margin())
        return size, glimpse

    def _ailing(self, reading: Reading, deviation: Floats, size: Floats, columns: Columns) -> Mask:
        """Return the series that do harm in this window."""
        roles, is_out = columns.roles, (size > OUT) | ((size > _STILL_OUT) & (self.episodes.ailed > 0))
        if not is_out.any():
            return is_out
        levels = self.levels
        recent, slow = levels.unscaled(levels.level)
        scaled_out = self._load.scaled_out(reading.values, slow)
        # Bytes, rows, one route's requests or a trickle may stop without harm, but not a busy service's.
        left = np.exp(reading.swing) * np.maximum(scaled_out, 1)
        is_busy = self._load.requests(recent) >= _BUSY_REQUESTS
        ailing: Mask = (
            is_out & roles.traffic & roles.requests & is_busy & (left < 2 * self.tuning.collapse_share)
        )
        # An improvement in errors or availability holds at once. Latency also falls in a lull.
        is_strict = roles.up | roles.errors | roles.success | ~roles.named
        worse = np.where(is_strict, deviation, reading.worsened)
        if (out := np.flatnonzero(is_out & roles.symptom & (worse * deviation > 0))).size:
            # Once a series does harm, half of the move is enough, so that it does not flap at the limit.
            did_harm = (self.episodes.condition[out] == Condition.HARMFUL) & ~roles.up[out]
            doubled = self.levels.unscaled(reading.scaled[out] + worse[out], out)
            symptoms = Symptoms(
                columns=out,
                value=np.where(did_harm, doubled, reading.values[out]),
                expected=reading.expected(self.levels, worse, out),
                flawless=levels.origin[out],
                whole=levels.wholes(roles)[out],
                scaled_out=scaled_out[out],
                requests=self._load.requests(reading.values)[out],
                lasted_s=self.step_s * (self.episodes.age[out] + 2),
            )
            ailing[out] = symptoms.are_harmful(roles, self.tuning)
        return ailing

    def _blips(self, slow: Indices, window: Window) -> Indices:
        """Return the series, such as latencies, that one moment spread over a query's range could explain."""
        metrics = (metric_of(window.columns.series[column]) for column in slow)
        ranges = (
            np.fromiter((max(window.ranges_s.get(metric, 0), window.length_s) for metric in metrics), float)
            / self.step_s
        )
        longest = np.maximum(_BLIP_WINDOWS, ranges + 1).clip(max=_MAX_BLIP_S / self.step_s - 1)
        blips: Indices = slow[self.episodes.ailed[slow] + 1 <= longest]
        return blips

    def _bridge_flaps(self, size: Floats, conditions: NDArray[np.int8], bar: Floats, present: Mask) -> None:
        """Keep a series' size between its flaps, so that they make one alert."""
        if (back := np.flatnonzero((self.episodes.size > OUT) & (size <= FAINT) & present)).size:
            held = back[self.bursts.are_due_again(back, bar)]
            size[held] = self.episodes.size[held]
            conditions[held] = np.minimum(self.episodes.condition[held], Condition.RESTING)

    def _mark_settled(self, conditions: NDArray[np.int8], deployed: Mask) -> None:
        age = self.episodes.age
        if (due := np.flatnonzero((age >= self.tuning.settle_windows) | (deployed & (age > 0)))).size:
            due = due[deployed[due] | self.episodes.have_settled(due, self.levels.level[0, due], self.step_s)]
            was_ailing = conditions[due] >= Condition.RESTING
            conditions[due] = np.where(was_ailing, Condition.ENDURED, Condition.SETTLED)

    def _settle(self, settled: Indices, moves: Moves, columns: Columns) -> None:
        reading = moves.reading
        is_gone = ~reading.present | (columns.roles.up & (reading.values == 0))
        self.presence.distrust(settled[is_gone[settled]])
        kept = settled[reading.present[settled]]
        level = np.where(moves.deployed, reading.scaled, self.episodes.means[1])
        self.levels.settle(kept, level[kept], self.episodes.scatter[kept])
        self.bursts.past[:, settled] = 0
        self.episodes.end(settled)
