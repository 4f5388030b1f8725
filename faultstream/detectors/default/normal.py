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
from faultstream.detectors.default.learning import learn_window
from faultstream.detectors.default.levels import FIT_ROWS, MIN_VALUES, Levels, usable
from faultstream.detectors.default.moves import FAINT, OUT, Moves
from faultstream.detectors.default.parts import DAY_S
from faultstream.detectors.default.presence import Presence, omissions
from faultstream.detectors.default.quick import ONE, ZERO, has_any, indices
from faultstream.detectors.default.traits import Traits
from faultstream.detectors.default.tuning import DefaultTuning
from faultstream.detectors.meaning import Roles
from faultstream.series import metric_of

_STILL_OUT = (FAINT + OUT) / 2  # A series that ails goes on doing so down to this size.
_NEXT_TO_NOTHING = 0.02  # A level this low is shown as zero, as after one stray error.
_LONE_STEP_S = 120  # A window this long is an average already, so it may count by itself.
_LONE_MARGIN = 1.1
_BLIP_WINDOWS, _MAX_BLIP_S = 5, 60  # A latency pages once it has outlasted these windows, or this time.
_DEPLOY_WINDOWS, _DEPLOY_S = 10, 300  # A rollout is given the longer of these.
_PLAIN = 1.5  # A move of this size needs no second sample from a slow scrape, only a second window.
_RARE = 0.2  # On its own scale, a series below this level is usually zero.
_BUSY_REQUESTS = 1.0
_STUCK_WINDOWS = 3
_GOOD_SIDE = 2.0  # A resource that moves the good way must go this many times as far.
_FREED_FADE = 0.99  # Each half hour leaves this share of the freed series in the count of series.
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
    _traits: Traits | None = field(default=None, init=False)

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
            normal.learn(normal.measure(Window(time, values, columns)), in_baseline=True)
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
        self._traits = None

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
        level, creeping, young = self.levels.level[0].copy(), moves.reading.creeping, moves.reading.young
        if creeping.size:
            level[creeping] = self.levels.level[1, creeping]
        usual = self.levels.unscaled(level * (np.abs(level) > _NEXT_TO_NOTHING))
        if young.size:
            usual[young[self.levels.seen[young] == 0]] = np.nan
        return usual

    def measure(self, window: Window) -> Moves:
        values = usable(window.values, window.columns.roles)
        traits, levels, episodes = self._prepare(window, values), self.levels, self.episodes
        in_episode, deployed = indices(episodes.age > ZERO), indices(episodes.are_deployed(window.time))
        spread, run_spread = levels.spreads(traits.least_variance, traits.least_count)
        stuck = self._stuck(in_episode, traits.roles)
        reading = Reading.of(values, traits, levels, self.cycles.known_band, spread, stuck)
        deviation = reading.deviation(levels, traits)
        if (newcomers := self.presence.newcomers()).size:
            deviation[newcomers[traits.roles.up[newcomers]]] = 0.0  # It may be a job, which ends.
        # Healthy values exceed this many spreads, in any of the series, at the accepted rate.
        edge = math.sqrt(2 * math.log(self._chances()))
        edges = np.where(deviation * traits.resource_bad < ZERO, _GOOD_SIDE * edge, edge)
        distance, bar = np.abs(deviation), edges * spread
        size, glimpse = self._sizes(deviation, distance, bar, edges * run_spread, traits)
        if (echoes := self.echoes.find(values, self.step_s, self.windows)).size:
            echoes = echoes[glimpse[echoes] < _PLAIN]
            size[echoes] = episodes.size[echoes]
        if deployed.size:
            size[deployed] = glimpse[deployed] = 0.0

        displacement = np.abs(reading.displaced) / bar * ~(reading.improved | traits.roles.traffic)
        conditions = (displacement > ONE).astype(np.int8)
        ailing = omitted = vanished = np.zeros(len(size), np.bool_)
        if has_any(size > _STILL_OUT):
            ailing = self._ailing(reading, deviation, size, traits)
            conditions[size > OUT] = Condition.ELSEWHERE
            conditions[ailing] = Condition.HARMFUL
            conditions[self._blips(indices(ailing & traits.may_blip), window)] = Condition.AILING
        self._bridge_flaps(size, conditions, bar, reading.present)
        if reading.missing.size:
            omitted = omissions(reading.present, window.columns)
            omitted[reading.young] = omitted[list(window.unread)] = False
            vanished = self.presence.fill_gaps(
                size, conditions, reading.present, omitted, episodes, traits.roles
            )
        if in_episode.size:
            self._mark_settled(conditions, in_episode, window.time)
        return Moves(
            traits=traits,
            reading=reading,
            spread=spread,
            deviation=deviation,
            distance=distance,
            bar=bar,
            size=size,
            counted=indices(size > FAINT),
            glimpse=glimpse,
            displacement=displacement,
            conditions=conditions,
            ailing=ailing,
            omitted=omitted,
            vanished=vanished,
            echoes=echoes,
            deployed=deployed,
            newcomers=newcomers,
            in_episode=in_episode,
        )

    def learn(self, moves: Moves, *, alarming: bool = False, in_baseline: bool = False) -> None:
        reading, episodes, roles = moves.reading, self.episodes, moves.traits.roles
        self.windows += 1
        if reading.missing.size:
            self.presence.learn(reading.present, moves.omitted, self.windows)
        else:
            self.presence.learn_all_present(self.windows)
        if moves.newcomers.size:
            self.presence.try_newcomers(moves.newcomers, reading.values, roles)
        self.echoes.learn(reading.values, self.windows)
        cyclic, habitual, away = reading.scaled, reading.present.copy(), moves.in_episode
        habitual[moves.echoes] = False
        absent = indices(~habitual) if moves.echoes.size else reading.missing
        if not moves.is_quiet:
            # A job may slow a service every night, but failures are harm however regular they are.
            cyclic = np.where((moves.ailing | (episodes.ailed > 0)) & moves.traits.fails, np.nan, cyclic)
            self._follow_episodes(moves, alarming)
            away = indices(episodes.is_away)
            # Harm never becomes a habit, or a fault that is injected often would no longer be seen.
            if not in_baseline:
                habitual &= ~((episodes.ailed > 0) & (roles.named | roles.traffic))
        episodes.size, episodes.condition = moves.size, moves.conditions
        self.cycles.add(cyclic)
        self.bursts.learn_habits(moves.deviation, moves.distance, habitual, 2 * moves.spread)
        self.bursts.add(moves.deviation, absent, roles.named)
        # A leak would otherwise widen the spread as fast as it grows.
        is_straying = self.bursts.has_stayed_beyond(moves.spread, moves.traits.bad)
        learn_window(self.levels, moves, away, is_straying, self.step_s)
        if not moves.is_quiet:
            self._settle(moves)

    def _prepare(self, window: Window, values: Floats) -> Traits:
        columns, roles = window.columns, window.columns.roles
        if self._traits is None or columns is not self._traits.columns:
            self._widen(columns)
            self._traits = Traits(columns, self.levels)
        traits = self._traits
        if traits.unitless.size and has_any(np.abs(values[traits.unitless]) > ZERO):
            self.levels.choose_scales(values[None], roles)
            traits.rescale(self.levels)
        if self.cycles.move_to(window.time):
            self.freed *= _FREED_FADE
        self.bursts.move_to(window.time)
        if window.deployed:
            resources = np.isin(columns.service_index, window.deployed) & ~traits.is_watched
            self.episodes.deployed_until[resources] = window.time + max(
                _DEPLOY_S, _DEPLOY_WINDOWS * self.step_s
            )
        return traits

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

    def _stuck(self, at: Indices, roles: Roles) -> Indices:
        """Which of these resources have fallen and stay down. A dip in the load does not excuse them."""
        if not at.size:
            return at
        is_lower = self.episodes.means[1, at] < self.levels.level[0, at]
        stuck: Indices = at[is_lower & (self.episodes.age[at] >= _STUCK_WINDOWS) & ~roles.symptom[at]]
        return stuck

    def _sizes(
        self, deviation: Floats, distance: Floats, bar: Floats, run_bar: Floats, traits: Traits
    ) -> tuple[Floats, Floats]:
        size, glimpse = np.zeros(len(bar)), distance / bar
        bar_of_six = np.minimum(run_bar, np.maximum(traits.harm, traits.proof[1] * run_bar))
        if (at := indices(distance > FAINT * bar_of_six)).size:
            run_bar, bar = run_bar[at], bar[at]
            bar_of_three = np.minimum(run_bar, np.maximum(traits.harm[at], traits.proof[0] * run_bar))
            # A resource's rate that is usually zero counts rare events, such as collections, so it must last.
            is_rare = traits.may_be_rare[at] & (np.abs(self.levels.level[0][at]) < _RARE)
            bar[is_rare] = bar_of_three[is_rare] = np.inf
            bars = np.array([bar, bar_of_six[at], bar_of_three, bar])
            size[at], glimpse[at] = self.bursts.judge(at, deviation[at], bars, self._lone_margin())
        return size, glimpse

    def _ailing(self, reading: Reading, deviation: Floats, size: Floats, traits: Traits) -> Mask:
        """Return the series that do harm in this window."""
        roles, load = traits.roles, traits.load
        is_out = traits.is_watched & ((size > OUT) | ((size > _STILL_OUT) & (self.episodes.ailed > 0)))
        if not has_any(is_out):
            return is_out
        levels = self.levels
        recent, slow = levels.unscaled(levels.level)
        scaled_out = load.scaled_out(reading.values, slow)
        # Bytes, rows, one route's requests or a trickle may stop without harm, but not a busy service's.
        left = np.exp(reading.swing_by_series(load)) * np.maximum(scaled_out, 1)
        is_busy = load.requests(recent) >= _BUSY_REQUESTS
        ailing: Mask = (
            is_out & roles.traffic & roles.requests & is_busy & (left < 2 * self.tuning.collapse_share)
        )
        # An improvement in errors or availability holds at once. Latency also falls in a lull.
        worse = np.where(traits.fails | ~roles.named, deviation, reading.worsened)
        if (out := indices(is_out & roles.symptom & (worse * deviation > 0))).size:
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
                requests=load.requests(reading.values)[out],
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
        was_out = indices(self.episodes.size > OUT)
        if was_out.size and (back := was_out[(size[was_out] <= FAINT) & present[was_out]]).size:
            held = back[self.bursts.are_due_again(back, bar)]
            size[held] = self.episodes.size[held]
            conditions[held] = np.minimum(self.episodes.condition[held], Condition.RESTING)

    def _mark_settled(self, conditions: NDArray[np.int8], in_episode: Indices, time: float) -> None:
        episodes = self.episodes
        is_old = episodes.age[in_episode] >= self.tuning.settle_windows
        is_deployed = episodes.are_deployed(time)
        if (due := in_episode[is_old | is_deployed[in_episode]]).size:
            due = due[is_deployed[due] | episodes.have_settled(due, self.levels.level[0, due], self.step_s)]
            was_ailing = conditions[due] >= Condition.RESTING
            conditions[due] = np.where(was_ailing, Condition.ENDURED, Condition.SETTLED)

    def _follow_episodes(self, moves: Moves, alarming: bool) -> None:
        if (at := indices((moves.size > (FAINT if alarming else OUT)) | (self.episodes.age > 0))).size:
            condition = moves.conditions[at]
            does_harm = moves.ailing[at] | (condition == Condition.HARMFUL) | (condition == Condition.RESTING)
            self.episodes.follow(at, moves.reading.scaled[at], moves.size[at] > FAINT, does_harm)

    def _settle(self, moves: Moves) -> None:
        reading, conditions = moves.reading, moves.conditions
        if not (
            settled := indices((conditions == Condition.SETTLED) | (conditions == Condition.ENDURED))
        ).size:
            return
        is_gone = ~reading.present | (moves.traits.roles.up & (reading.values == 0))
        self.presence.distrust(settled[is_gone[settled]])
        kept = settled[reading.present[settled]]
        level = np.where(np.isin(kept, moves.deployed), reading.scaled[kept], self.episodes.means[1, kept])
        self.levels.settle(kept, level, self.episodes.scatter[kept])
        self.bursts.past[:, settled] = 0
        self.episodes.end(settled)
