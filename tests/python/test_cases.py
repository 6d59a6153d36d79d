"""Every case of tests/cases, on each device."""

import pytest

from cases import all_cases
from cases.check import check

CASES = dict(all_cases())


@pytest.mark.parametrize("name", CASES)
def test_case(name, program, device, tmp_path):
    check(CASES[name], program, device, tmp_path)
