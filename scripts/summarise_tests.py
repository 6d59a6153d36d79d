"""Prints one table for a folder of JUnit reports, and why tests were skipped. Fails if a test did, or if none ran."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

OUTCOMES = ("passed", "failed", "skipped", "known to fail")
MOST_FAILURES_LISTED = 20


def results(report: Path) -> Iterator[tuple[str, str, str]]:
    """Each test's suite, its outcome, and its name if it failed or the reason if it was skipped."""
    program = report.name.split(".")[0]
    try:
        cases = ElementTree.parse(report).iter("testcase")
    except ElementTree.ParseError:
        yield program, "failed", f"{program} crashed or hung"
        return
    for case in cases:
        group = case.get("classname", "").removeprefix("tests.python.")
        suite = f"{group or case.get('name')}.py" if program == "python" else program
        if case.find("failure") is not None or case.find("error") is not None:
            yield suite, "failed", f"{group}.{case.get('name')}"
        elif (skip := case.find("skipped")) is not None:
            # GoogleTest puts the place on a line before the reason.
            reason = (skip.get("message", "").strip().splitlines() or ["no reason given"])[-1]
            yield suite, "known to fail" if skip.get("type") == "pytest.xfail" else "skipped", reason
        elif case.get("status") == "notrun":
            yield suite, "skipped", "disabled"
        else:
            yield suite, "passed", ""


def main(folder: Path) -> int:
    suites: dict[str, Counter[str]] = defaultdict(Counter)
    details: dict[str, Counter[str]] = defaultdict(Counter)
    for report in folder.glob("*.xml"):
        for suite, outcome, detail in results(report):
            suites[suite][outcome] += 1
            details[outcome][detail] += 1

    print(f"\n{'':28}" + "".join(f"{outcome:>15}" for outcome in OUTCOMES))
    for suite in sorted(suites, key=lambda name: (name.endswith(".py"), name)):
        print(f"{suite:28}" + "".join(f"{suites[suite][outcome] or '.':>15}" for outcome in OUTCOMES))
    for outcome in ("skipped", "known to fail"):
        for reason, count in details[outcome].most_common():
            print(f"{count:4} {outcome}: {reason}")
    for name in sorted(details["failed"])[:MOST_FAILURES_LISTED]:
        print(f"FAILED {name}")
    passed, failed, skipped, known = (details[outcome].total() for outcome in OUTCOMES)
    print(f"{passed} passed, {failed} failed, {skipped + known} skipped" if suites else "No test matched.")
    return int(failed > 0 or not suites)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
