"""The user's model list, kept in Slicer's application settings so that it outlasts scenes."""

import os
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import slicer

from brain_sparse_panel import jobs
from braintumorseg import InputError
from braintumorseg.frontend import PathLike
from braintumorseg_slicer.background.worker import Task, in_worker
from braintumorseg_slicer.settings import FORMAT_VERSION, decode, encode

SUFFIX, PAPER = ".btsmodel", "paper"
_KEY = f"BrainSparseSeg/models{FORMAT_VERSION}"


def known_models() -> list[jobs.ModelCard]:
    return [card for card in _listed() if Path(card.path).is_file()]


def _listed() -> list[jobs.ModelCard]:
    text = slicer.app.userSettings().value(_KEY)
    return [jobs.ModelCard(**card) for card in decode(text)] if text else []


def _enlist(card: jobs.ModelCard) -> jobs.ModelCard:
    cards = [*(other for other in _listed() if other.path != card.path), card]
    slicer.app.userSettings().setValue(_KEY, encode([asdict(each) for each in cards]))
    return card


def absolute(path: PathLike) -> str:
    return str(Path(path).expanduser().absolute())


def add_model(path: PathLike) -> Task[jobs.ModelCard]:
    return _enlist((yield from in_worker(jobs.describe_model, absolute(path))))


def train(datasets: Any, output: PathLike, options: Mapping[str, Any]) -> Task[jobs.ModelCard]:
    path = Path(absolute(output))
    if path.suffix != SUFFIX or path.is_dir():
        raise InputError(f"{path} is not a name for a model. Give a file name that ends in {SUFFIX}.")
    # Training is long, so a folder that cannot be written must show now.
    folder = next(parent for parent in path.parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"Cannot write into {folder}.")
    return _enlist((yield from in_worker(jobs.train, datasets, str(path), {"name": path.stem, **options})))
