"""The `planish` command of an installed wheel."""

import os
import sys
from pathlib import Path


def main() -> None:
    if sys.argv[1:2] == ["ray"]:
        from planish.ray import _cli

        sys.exit(_cli.main(sys.argv[2:]))
    program = str(Path(__file__).parent / "bin/planish")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
