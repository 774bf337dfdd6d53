"""The command line. Each file in `commands` holds one command, as `command`.

Those files import NumPy and the rest of fewbits inside their functions, so that `--help` is quick.
"""

import atexit
import gc
import pkgutil
import sys
from importlib import import_module

import typer

from fewbits import __version__
from fewbits.cli import commands, exits
from fewbits.core.errors import FewbitsError, ModelError


def build() -> typer.Typer:
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    @app.callback(invoke_without_command=True, epilog=exits.HELP)
    def root(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
        """Histograms and shift detection for fleets whose devices send only a few bits."""
        if version:
            print(f"fewbits {__version__}")
            raise typer.Exit

    for module in pkgutil.iter_modules(commands.__path__):
        command = import_module(f"{commands.__name__}.{module.name}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=module.name, no_args_is_help=True)
        else:
            app.command(module.name)(command)
    return app


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours; sweeping up Numba's objects at exit takes 0.3 s
        atexit.register(gc.freeze)
    try:
        words = sys.argv[1:] if arguments is None else arguments
        build()(arguments, prog_name="fewbits", obj=words)
    except (FewbitsError, OSError) as error:
        print(f"fewbits: {error}", file=sys.stderr)
        sys.exit(exits.MODEL_REFUTED if isinstance(error, ModelError) else exits.BAD_INPUT)
