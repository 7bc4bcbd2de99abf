"""`python -m benchmarks [NAME...]`: runs the named benchmarks, or all of them."""

import platform
from importlib import import_module
from typing import Annotated

import typer

from restorelab.process import tune_process

NAMES = "bundled answers shake papers sizes scan sampling command interfaces load gpu".split()


def main(names: Annotated[list[str] | None, typer.Argument(help=", ".join(NAMES))] = None) -> None:
    if unknown := set(names or ()) - set(NAMES):
        raise typer.BadParameter(f"{unknown.pop()} is not one of {', '.join(NAMES)}")
    tune_process()
    import torch

    from restorelab.models.hardware import has_fast_bfloat16

    precision = "with bf16" if has_fast_bfloat16(torch.device("cpu")) else "without bf16"
    thread_count = torch.get_num_threads()
    print(f"{platform.machine()} {precision}, {thread_count} threads, PyTorch {torch.__version__}")
    for name in names or NAMES:
        module = import_module(f"benchmarks.{name}")
        print(f"\n{module.__doc__}", flush=True)
        module.main()


if __name__ == "__main__":
    typer.run(main)
