"""The `agentstream` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import logging
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from . import check, convert
from ._console import CommandError, Exit, ReportHandler, report

_SUBCOMMANDS = {"convert": convert, "check": check}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    logger, handler = logging.getLogger("agentstream"), ReportHandler(logging.WARNING)
    logger.addHandler(handler)
    try:
        if sys.stdout is None:
            raise CommandError("standard output is closed")
        status: Exit = _SUBCOMMANDS[arguments.command].run(arguments)
        return status
    except CommandError as error:
        report(str(error))
        return Exit.CANNOT_RUN
    except KeyboardInterrupt:
        return Exit.INTERRUPTED
    except BrokenPipeError:
        _discard_output()
        return Exit.PIPE_CLOSED
    except OSError as error:  # A failed read is a CommandError, so this was a write.
        _discard_output()
        report(f"cannot write the output: {error.strerror}")
        return Exit.CANNOT_RUN
    finally:
        logger.removeHandler(handler)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="agentstream", description="Work with the AI SDK's UI message stream."
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('agentstream')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, module in _SUBCOMMANDS.items():
        summary = module.__doc__
        module.add_arguments(commands.add_parser(name, help=summary, description=summary))
    return parser


def _discard_output() -> None:
    """Python flushes standard output as it exits, which would fail again, aloud."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
