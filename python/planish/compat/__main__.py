"""python -m planish.compat [--api 8|10] SCRIPT ARGS..."""

import argparse
import os
import shutil
import sys

from . import VERSIONS, install


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m planish.compat", description="Runs a script with Planish in the place of TensorRT."
    )
    parser.add_argument("--api", type=int, choices=VERSIONS, help="the generation of TensorRT's API (default: 10)")
    parser.add_argument("-m", dest="module", action="store_true", help="SCRIPT names a module")
    parser.add_argument("command", nargs=argparse.PARSER, metavar="SCRIPT ARGS", help="or a program, such as yolo")
    arguments = parser.parse_args()
    install(arguments.api)

    script = arguments.command[0]
    command = sys.argv[-len(arguments.command) :]  # argparse may drop a "--".
    if arguments.module or os.path.isfile(script) or os.path.isfile(os.path.join(script, "__main__.py")):
        options = sys.orig_argv[1 : -len(sys.argv) - 1]  # Python's own, such as -u.
        command = [sys.executable, *options, *["-m"] * arguments.module, *command]
    elif not shutil.which(script):
        parser.error(f"there is no script or program {script}")
    os.execvp(command[0], command)


main()
