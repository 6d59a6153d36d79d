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
    "edge_efficient_nms_*": "there are no plugin ops yet",
    "classic_cumsum_position_ids": "there is no CumSum yet",
    "edge_scatter_leaves_its_source_alone": "there is no ScatterND yet",
    "classic_nms_inside_loop": "there is no control flow yet",
    "edge_if_branches_differ_in_rank_*": "there is no control flow yet",
    "edge_initializers_listed_as_inputs": "there is no control flow yet",
    "edge_maximum_of_no_boxes": "no shape can depend on data yet",
    "bad_result_too_large_for_memory": "no shape can depend on data yet",
}


def marks(name):
    reasons = [reason for pattern, reason in KNOWN_FAILURES.items() if fnmatchcase(name, pattern)]
    return [pytest.mark.xfail(reason=reason, raises=Failure, strict=True) for reason in reasons]


@pytest.mark.parametrize("name", [pytest.param(name, marks=marks(name)) for name in CASES])
def test_case(name, program, device, tmp_path):
    check(CASES[name], program, device, tmp_path)
