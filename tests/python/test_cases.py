"""Every case of tests/cases, on each device."""

from fnmatch import fnmatchcase

import pytest

from cases import all_cases
from cases.check import check
from cases.runner import Failure

CASES = dict(all_cases())

# Strict: a case that starts to pass fails until it is taken off this list.
KNOWN_FAILURES = {
    "classic_darknet_*": "Darknet models are not imported yet",
    "edge_darknet_*": "Darknet models are not imported yet",
}


def marks(name):
    reasons = [reason for pattern, reason in KNOWN_FAILURES.items() if fnmatchcase(name, pattern)]
    return [pytest.mark.xfail(reason=reason, raises=Failure, strict=True) for reason in reasons]


@pytest.mark.parametrize("name", [pytest.param(name, marks=marks(name)) for name in CASES])
def test_case(name, program, device, tmp_path):
    check(CASES[name], program, device, tmp_path)
