import numpy as np
import pandas as pd
import pytest
from support import REFERENCE, random_bank, reference_bank, reference_responses

from thetagrid.formats.abilities import read_abilities
from thetagrid.formats.banks import bank_table, read_bank, write_bank
from thetagrid.formats.responses import read_options, read_responses


@pytest.mark.parametrize("model", ["3pl", "4pl", "nrm", "grm", "gpcm"])
def test_reference_files(model):
    bank = read_bank(REFERENCE / f"scoring/{model}_bank.csv")
    assert bank.digest == reference_bank(f"scoring/{model}_bank.csv").digest
    responses = read_responses(REFERENCE / f"scoring/{model}_responses.csv", bank)
    np.testing.assert_array_equal(responses.categories, reference_responses(f"scoring/{model}_responses.csv"))


def test_round_trip_is_exact(tmp_path):
    bank = random_bank(1, 60)
    write_bank(bank, tmp_path / "bank.csv")
    for source in (tmp_path / "bank.csv", bank_table(bank)):
        again = read_bank(source)
        assert (again.digest, again.models) == (bank.digest, bank.models)


def test_options_and_abilities():
    options = read_options(REFERENCE / "calibration/nrm_responses.csv")
    np.testing.assert_array_equal(options.codes, reference_responses("calibration/nrm_responses.csv"))
    persons, theta = read_abilities(REFERENCE / "cat/3pl_persons.csv")
    expected = pd.read_csv(REFERENCE / "cat/3pl_persons.csv")
    assert (list(persons), list(theta)) == (list(expected["person"]), list(expected["true_theta"]))
