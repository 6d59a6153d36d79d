"""Takes a case through the planish command line.

Each case goes through `run`, then through `build` and `run` on the engine. A dynamic model is built with no shape
flags unless its case gives some. Whatever must be refused has 10 s (and on the CPU, 4 GiB of address space) to exit
with 1 and say why on standard error.
"""

import shutil
from dataclasses import replace

from .expect import Broken, refuses, require_words
from .runner import Failure, Planish


def write_files(case, folder):
    for name, contents in {case.file_name: case.model, **case.files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(contents if isinstance(contents, bytes) else contents.SerializeToString())


def take_steps(steps, planish, label):
    for number, step in enumerate(steps, 1):
        try:
            step(planish)
        except Failure as failure:
            raise Failure(f"{label}, step {number}: {failure}") from None


def check_broken(case, planish, engine):
    refuses(case.inputs, *case.words)(planish)
    require_words(planish.call_refused("build", "-o", str(engine)), case.words)
    if engine.exists():
        raise Failure("a refused build left an engine behind")


def check_sound(case, planish, engine, model_folder):
    on_model = replace(planish, flags=(*planish.flags, *case.flags))
    if case.by_bare_name:
        on_model = replace(on_model, model=case.file_name, cwd=model_folder)
    if not case.spoil_engine:
        take_steps(case.steps, on_model, "model")
    on_model.call("build", "-o", str(engine))
    if not engine.is_file():
        raise Failure("build wrote no engine")
    shutil.rmtree(model_folder)
    if case.spoil_engine:
        engine.write_bytes(case.spoil_engine(engine.read_bytes()))
    take_steps(case.steps, replace(planish, model=engine.name), "engine")


def check(case, program, device, folder):
    """Raises Failure unless the case holds. `folder` is empty, and the case may fill it."""
    write_files(case, folder / "model")
    planish = Planish(str(program), f"model/{case.file_name}", folder, ("--device", device), capped=device == "cpu")
    if isinstance(case, Broken):
        check_broken(case, planish, folder / "net.engine")
    else:
        check_sound(case, planish, folder / "net.engine", folder / "model")
