"""`train` on six patients over a model's encoder, scored on others: own_model DATA --model FILE [--part test]"""

import time
from unittest.mock import patch

import numpy as np

import braintumorseg as bts
from braintumorseg.training.split import public_cases
from Testing.benchmarks.accuracy import column, scored
from Testing.benchmarks.markdown import joined, print_table
from Testing.benchmarks.patients import BRATS, parser_for, patients


def main():
    arguments = parser_for(__doc__, needs_model=True).parse_args()
    six = [case for source, case in public_cases(arguments.data, "tuning") if source in BRATS][::2][:6]
    start = time.process_time()
    encoder = bts.load_model(arguments.model).likelihood.descriptor.encoder
    with patch("braintumorseg.training.train.shipped_encoder", lambda: encoder):
        model = bts.train(six)
    seconds = time.process_time() - start
    runs = [scored(source, case, case.scans, model) for source, case in patients(arguments) if case not in six]
    print_table(
        ["Processor seconds", "Patients scored", "Mean Dice"],
        [[f"{seconds:.0f}", len(runs), joined(np.mean(column(runs, "dice"), axis=0))]],
    )


if __name__ == "__main__":
    main()
