"""Brain tumour segmentation, measurement and validation. For research; not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from braintumorseg.errors import Cancelled, InputError

if TYPE_CHECKING:
    from braintumorseg.cohort.batch import batch as batch
    from braintumorseg.fiedler.outline import spectral as spectral
    from braintumorseg.images.export import export as export
    from braintumorseg.reporting.case_report import report as report
    from braintumorseg.reporting.measurements import measure as measure
    from braintumorseg.sparse.correction import correct as correct
    from braintumorseg.sparse.model_file import load_model as load_model
    from braintumorseg.sparse.segmentation import segment as segment
    from braintumorseg.sparse.training import train as train
    from braintumorseg.validation.comparison import compare as compare
    from braintumorseg.validation.consensus import staple as staple
    from braintumorseg.validation.study import validate as validate

__version__ = "0.1.0"

# Slicer imports this package at start-up, before scikit-learn and PyMaxflow exist, so each verb loads on first use.
_HOME_OF_VERB = {
    "batch": "cohort.batch",
    "compare": "validation.comparison",
    "correct": "sparse.correction",
    "export": "images.export",
    "load_model": "sparse.model_file",
    "measure": "reporting.measurements",
    "report": "reporting.case_report",
    "segment": "sparse.segmentation",
    "spectral": "fiedler.outline",
    "staple": "validation.consensus",
    "train": "sparse.training",
    "validate": "validation.study",
}

__all__ = ["Cancelled", "InputError", *_HOME_OF_VERB]


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF_VERB:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME_OF_VERB[name]}"), name)


def __dir__() -> list[str]:
    return __all__
