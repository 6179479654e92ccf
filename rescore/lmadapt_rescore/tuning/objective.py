"""Choosing the LMs' shares from the recogniser's output alone (Rastrow et al. 2010), or with some transcripts.

The parameters θ are [classes, LMs − 1], each between 0 and 1. θ₁ is the second LM's share, θ₂ the third's part of
the rest, and so on; the first LM has what is left. They stay raw: in logit space every slope vanishes at the ends.
"""

import itertools
from collections.abc import Callable

import numpy as np

from lmadapt_rescore.arrays import Floats, Ints
from lmadapt_rescore.mixtures.mixing import MIXES
from lmadapt_rescore.tuning.criterion import Criterion
from lmadapt_rescore.tuning.entropy import PathDistribution
from lmadapt_rescore.tuning.evidence import Evidence

BOUNDS = (1e-3, 1 - 1e-3)
_SMOOTHING = 0.01  # rounds off the kink of a norm at 0
_PROBE = 1e-7  # the step in θ that measures curvature
_GRID_POINTS = 20

# These were chosen on dev sets.
_VARIANCE_PER_SPREAD = 0.4
_MAX_VARIANCE = 3.0  # beyond it, differences are far from normal
_FIRST_PASS_ODDS = 0.5  # its LM chose the hypotheses, so they flatter it
_RISK_SHARPNESS = 4.0  # brings expected errors closer to those of the best path
_RISK_WEIGHT = 3.0  # lets some hundred transcribed utterances outweigh the guard

Measure = tuple[float, Floats]  # a value, and its gradient by θ


def shares_of(theta: Floats) -> Floats:
    """[classes, LMs]."""
    left = np.cumprod(np.insert(1 - theta, 0, 1, axis=1), axis=1)
    return np.column_stack([left[:, -1], left[:, :-1] * theta])


def theta_of(shares: Floats) -> Floats:
    """The reverse of `shares_of`, within `BOUNDS`."""
    left = shares[:, :1] + np.cumsum(shares[:, :0:-1], axis=1)[:, ::-1]
    return np.clip(shares[:, 1:] / np.maximum(left, BOUNDS[0]), *BOUNDS)


def _by_theta(theta: Floats, by_shares: Floats) -> Floats:
    """The chain rule through `shares_of`."""
    terms = by_shares * shares_of(theta)
    later = terms[:, :1] + np.cumsum(terms[:, :0:-1], axis=1)[:, ::-1] - terms[:, 1:]
    return terms[:, 1:] / theta - later / (1 - theta)


def _word_variances(evidence: Evidence) -> Floats:
    """For each pair of LMs, the variance V of the difference between their costs of a word.

    A log-linear mix does not sum to one: were the differences normal, it would fall short by V w (1 − w) / 2 nats a
    word. Lists give only whole sentences' costs, whose spread overstates V, since a topic sways all of their words.
    """
    arc_costs = np.array([evidence.arc_sums(row) for row in evidence.lm_costs])
    posteriors = PathDistribution(evidence.batch, evidence.fixed_costs + arc_costs.mean(axis=0)).posteriors
    lengths, *costs = (np.bincount(evidence.arc_utterances, posteriors * row) for row in (evidence.lengths, *arc_costs))
    residuals = costs - np.outer(np.sum(costs, axis=1) / lengths.sum(), lengths)
    spreads = np.square(residuals[:, None] - residuals).sum(axis=2) / lengths.sum()
    # The limit stands in for the degree of freedom that the mean took, which matters with few utterances.
    estimates = _VARIANCE_PER_SPREAD * spreads + _MAX_VARIANCE / len(lengths) * (1 - np.eye(len(costs)))
    return np.minimum(estimates, _MAX_VARIANCE)


class Surface:
    """The quantities that tuning weighs, as functions of θ. `classes` gives each token's row of θ."""

    def __init__(self, evidence: Evidence, mix: str, classes: Ints | None = None) -> None:
        self.evidence = evidence
        self._mix = MIXES[mix](evidence.lm_costs)
        self._classes = classes
        lms = len(evidence.lm_costs)
        self._variances = _word_variances(evidence) if mix == "log-linear" else np.zeros((lms, lms))

    def costs(self, theta: Floats) -> tuple[Floats, Floats]:
        """The arcs' costs, and the derivative of each token's by each share."""
        costs, slopes = self._mixed(theta)
        return self.evidence.fixed_costs + self.evidence.arc_sums(costs), slopes

    def lm_costs(self, theta: Floats) -> Floats:
        """The mixture's part of the arcs' costs."""
        return self.evidence.arc_sums(self._mixed(theta)[0])

    def _mixed(self, theta: Floats) -> tuple[Floats, Floats]:
        shares = shares_of(theta).T
        return self._mix(shares if self._classes is None else shares.take(self._classes, axis=1))

    def _gradient(self, theta: Floats, slopes: Floats, by_arc: Floats) -> Floats:
        by_token = by_arc[self.evidence.token_arcs]
        if self._classes is None:
            return _by_theta(theta, (slopes @ by_token)[None])
        by_shares = [np.bincount(self._classes, row * by_token, len(theta)) for row in slopes]
        return _by_theta(theta, np.array(by_shares, float).T)

    def audio_cost(self, theta: Floats) -> Measure:
        """−ln Z an utterance, for the mix made to sum to one: how unlikely it makes the audio."""
        costs, slopes = self.costs(theta)
        shares = shares_of(theta)[:1]
        by_shares = shares @ self._variances / 2
        shortfall = (by_shares * shares).sum() / 2
        paths = PathDistribution(self.evidence.batch, costs - shortfall * self.evidence.lengths)
        gradient = self._gradient(theta, slopes, paths.posteriors)
        gradient -= _by_theta(theta, by_shares) * (paths.posteriors @ self.evidence.lengths)
        return -float(np.nan_to_num(paths.log_totals, neginf=0).mean()), gradient / len(paths.log_totals)

    def entropy(self, theta: Floats) -> Measure:
        """The mean over the utterances that have no transcript."""
        costs, slopes = self.costs(theta)
        entropies, by_arc = PathDistribution(self.evidence.batch, costs).entropy()
        weights = ~self.evidence.transcribed / (~self.evidence.transcribed).sum().clip(1)
        return entropies @ weights, self._gradient(theta, slopes, by_arc * weights[self.evidence.arc_utterances])

    def risk(self, theta: Floats) -> Measure:
        """Expected word errors in the transcribed utterances. It is a sum, so that it counts for more as they grow."""
        costs, slopes = self.costs(theta)
        paths = PathDistribution(self.evidence.batch, _RISK_SHARPNESS * costs)
        errors, by_arc = paths.expectation(self.evidence.errors)
        return float(errors.sum()), self._gradient(theta, slopes, _RISK_SHARPNESS * by_arc)

    def objective(self, theta: Floats, start: Floats, criterion: Criterion) -> Measure:
        """The criterion, plus the risk where there are transcripts."""
        pull = criterion.pull * (1 - self.evidence.transcribed.mean())  # transcripts for all need no guard
        distance, away = _norm(theta - start, criterion.distance_norm)
        value, gradient = pull * distance, pull * away
        if self.evidence.transcribed.any():
            risk, slope = self.risk(theta)
            value, gradient = value + _RISK_WEIGHT * risk, gradient + _RISK_WEIGHT * slope
        if not self.evidence.transcribed.all():
            entropy, slope = self.entropy(theta)
            steepness, direction = _norm(slope, criterion.slope_norm)
            value, gradient = value + entropy + criterion.slope_weight * steepness, gradient + slope
            if criterion.slope_weight:  # the Hessian times `direction`
                gradient += criterion.slope_weight * (self.entropy(theta + _PROBE * direction)[1] - slope) / _PROBE
        return value, gradient


def _norm(values: Floats, order: float) -> Measure:
    smooth = np.hypot(values, _SMOOTHING)
    norm = float(smooth.max() * np.linalg.norm(smooth.ravel() / smooth.max(), order))
    return norm, (smooth / norm) ** (order - 1) * values / smooth


def minimize(measure: Callable[[Floats], Measure], start: Floats) -> Floats:
    """The nearest minimum within `BOUNDS`, by L-BFGS."""
    from scipy import optimize

    def flat(values: Floats) -> Measure:
        value, gradient = measure(values.reshape(start.shape))
        return value - offset, gradient.ravel()

    offset = measure(start)[0]  # the stopping test is relative, and ln Z has a large constant part
    options = {"ftol": 1e-5, "gtol": 1e-3, "maxfun": 60}
    result = optimize.minimize(
        flat, start.ravel(), jac=True, method="L-BFGS-B", bounds=[BOUNDS] * start.size, options=options
    )
    return result.x.reshape(start.shape)


def starting_point(surface: Surface, criterion: Criterion, guess: Floats) -> Floats:
    """θ_init, of the shape of `guess`."""
    lms = guess.shape[1] + 1
    if criterion.start or criterion.published:
        return theta_of(np.tile(criterion.start or np.full(lms, 1 / lms), (len(guess), 1)))
    shares = shares_of(minimize(surface.audio_cost, guess))
    if surface.evidence.has_first_pass:
        shares[:, 0] *= _FIRST_PASS_ODDS
    return theta_of(shares / shares.sum(axis=1, keepdims=True))


def fit(surface: Surface, criterion: Criterion, guess: Floats) -> tuple[Floats, Floats]:
    """The best θ, and θ_init. With classes, `guess` should repeat the best θ without them."""
    start = starting_point(surface, criterion, guess)

    def objective(theta: Floats) -> Measure:
        return surface.objective(theta, start, criterion)

    candidates = [guess if criterion.published else start]
    if criterion.published and len(guess) == 1:
        axis = np.linspace(*BOUNDS, max(2, round(_GRID_POINTS ** (1 / guess.size))))
        candidates += [np.array([point]) for point in itertools.product(axis, repeat=guess.size)]
        candidates.sort(key=lambda theta: objective(theta)[0])
    return minimize(objective, candidates[0]), start
