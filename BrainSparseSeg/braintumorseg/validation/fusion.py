"""From a ballot to the belief in each structure, each source's performance, and a decision for each pattern."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from braintumorseg.progress import Progress, part_of, silent
from braintumorseg.validation import em
from braintumorseg.validation.ballot import LABELS, REGIONS, Ballot
from braintumorseg.validation.em import Numbers
from braintumorseg.validation.overlap import Mask
from braintumorseg.validation.patterns import find_patterns


class Question:
    """One run of STAPLE: which of some structures, or none, is at each voxel."""

    def __init__(self, ballot: Ballot, structures: list[int], disputed_only: bool, prior: tuple[float, ...]) -> None:
        self.structures, self.classes = structures, len(structures) + 1
        self.rated = np.column_stack([ballot.rated[:, structures].any(axis=1), ballot.rated[:, structures]])
        self.added = em.pseudo_counts(self.rated, *prior)
        self.votes, self.counts = ballot.choices(structures), ballot.counted
        self.pattern_of: NDArray[np.intp] | slice = slice(None)
        if len(structures) < len(ballot.structures):  # Patterns that differ only in other structures are one here.
            merged = find_patterns(list(self.votes), [self.classes] * len(self.votes))
            self.votes, self.counts = merged.votes, merged.totals(ballot.counted)
            self.pattern_of = merged.spread(np.arange(len(merged.counts)))
        self.everyone = em.Tally(self.votes, self.classes)
        self.settled = np.zeros(len(self.counts), bool)
        if disputed_only:
            self.settled = em.vote_shares(self.everyone, self.rated).max(axis=0) > 1 - 1e-9
            self.counts = np.where(self.settled, 0, self.counts)

    def answer(self, voters: Sequence[int], progress: Progress) -> "Answer":
        voters = [voter for voter in voters if self.rated[voter, 0]]
        if not voters:
            nothing = np.zeros((self.classes, len(self.counts)))
            nothing[0] = 1
            return Answer(self, voters, nothing, em.Estimate(nothing, 0, True))
        tally = self.everyone if len(voters) == len(self.votes) else em.Tally(self.votes[voters], self.classes)
        shares = em.vote_shares(tally, self.rated[voters])
        estimate = em.estimate(tally, self.counts, shares, self.added[voters], progress)
        estimate.posterior[:, self.settled] = shares[:, self.settled]
        return Answer(self, voters, shares, estimate)


@dataclass(frozen=True)
class Answer:
    question: Question
    voters: list[int]
    shares: Numbers
    estimate: em.Estimate

    @cached_property
    def joint(self) -> Numbers:
        """Expected voxels by source, true class and class drawn, for those who did not vote as well."""
        question = self.question
        return question.everyone.joint_counts(self.estimate.posterior * question.counts) + question.added

    def performance(self, source: int) -> tuple[Numbers, Numbers]:
        """Sensitivity and specificity for each structure; NaN where not rated, or rated by nobody else."""
        rated, joint = self.question.rated, self.joint[source]
        others = [voter for voter in self.voters if voter != source]
        judged = (rated[source] & rated[others].any(axis=0))[1:]
        true, right = joint.sum(axis=1)[1:], joint.diagonal()[1:]
        rest, wrong = joint.sum() - true, joint.sum(axis=0)[1:] - right
        return _ratio(right, true, judged), 1 - _ratio(wrong, rest, judged)

    def belief(self, by_majority: bool) -> Numbers:
        """By class and pattern of the ballot."""
        return (self.shares if by_majority else self.estimate.posterior)[:, self.question.pattern_of]


@dataclass(frozen=True)
class Fusion:
    ballot: Ballot
    voters: list[int]
    answers: list[Answer]

    @classmethod
    def of(cls, ballot: Ballot, questions: list[Question], voters: list[int], progress: Progress = silent) -> "Fusion":
        steps = len(questions)
        parts = (part_of(progress, step / steps, (step + 1) / steps) for step in range(steps))
        return cls(ballot, voters, [q.answer(voters, part) for q, part in zip(questions, parts, strict=True)])

    def performance(self, source: int) -> Numbers:
        """Sensitivity in the first row and specificity in the second, one column a structure."""
        return np.hstack([answer.performance(source) for answer in self.answers])

    def probability(self, structure: int | None) -> Numbers:
        """For None, of any structure; where structures may overlap, of the likeliest."""
        if structure is None:
            return np.max([answer.belief(False)[1:].sum(axis=0) for answer in self.answers], axis=0)
        answer = next(answer for answer in self.answers if structure in answer.question.structures)
        return answer.belief(False)[1 + answer.question.structures.index(structure)]

    def disagreement(self) -> Numbers:
        """The share of votes against the commonest one; for several structures, the largest such share."""
        return np.max([1 - answer.belief(True).max(axis=0) for answer in self.answers], axis=0)

    def decide(self, threshold: float, by_majority: bool = False) -> Mask:
        """By structure and pattern. Whatever the beliefs, the choice is always one that some voter made there."""
        if self.ballot.mode == REGIONS:
            return self._nested(threshold, by_majority)
        decided = []
        for answer in self.answers:
            question = answer.question
            belief = answer.shares if by_majority else answer.estimate.posterior
            drawn = np.zeros(belief.shape, bool)
            columns = np.arange(belief.shape[1])
            for voter in answer.voters:
                drawn[question.votes[voter], columns] = True
            support = np.where(drawn, belief, -1.0)
            # Rounding must not break a tie, which goes to the background and then to the first structure.
            support[0] *= threshold / (1 - threshold)
            best = (support >= support.max(axis=0) * (1 - 1e-9)).argmax(axis=0)
            decided.append(best[question.pattern_of] == np.arange(1, question.classes)[:, None])
        return np.vstack(decided)

    def _nested(self, threshold: float, by_majority: bool) -> Mask:
        """The likeliest depth, from outside every region to inside them all."""
        beliefs = np.array([answer.belief(by_majority) for answer in self.answers]).clip(1e-300)
        gains = np.log(beliefs[:, 1] * (1 - threshold)) - np.log(beliefs[:, 0] * threshold) - 1e-9
        scores = np.vstack([np.zeros(gains.shape[1]), gains.cumsum(axis=0)])
        inside = np.arange(len(gains))[:, None] < np.arange(len(scores))
        drawn = np.array([self.ballot.drawn(region) for region in range(len(gains))])
        possible = np.zeros(scores.shape, bool)
        for voter in self.voters:
            rated = self.ballot.rated[voter]
            if rated.any():
                possible |= (drawn[rated, voter][:, None] == inside[rated, :, None]).all(axis=0)
        return inside[:, np.where(possible, scores, -np.inf).argmax(axis=0)]


def questions_of(ballot: Ballot, disputed_only: bool, prior: tuple[float, ...]) -> list[Question]:
    everything = list(range(len(ballot.structures)))
    groups = [everything] if ballot.mode == LABELS else [[structure] for structure in everything]
    return [Question(ballot, group, disputed_only, prior) for group in groups]


def _ratio(part: Numbers, whole: Numbers, judged: Mask) -> Numbers:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=judged & (whole > 1e-200))
