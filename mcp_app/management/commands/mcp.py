import pkgutil
from argparse import SUPPRESS, ArgumentParser
from importlib import import_module
from typing import Any

from django.core.management.base import BaseCommand

from mcp_app.core.registry import DEFAULT
from mcp_app.management import actions


class Command(BaseCommand):
    help = "Manage and run this project's MCP servers."
    # Run by each action, so that stdio can first protect its stream from what checks print.
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        # Django's own options, after the action too. With no defaults, to keep those before it.
        common = ArgumentParser(add_help=False, argument_default=SUPPRESS)
        common.add_argument("-v", "--verbosity", type=int, choices=range(4), help=SUPPRESS)
        for option in ("--settings", "--pythonpath"):
            common.add_argument(option, help=SUPPRESS)
        for flag in ("--traceback", "--no-color", "--force-color"):
            common.add_argument(flag, action="store_true", help=SUPPRESS)
        subparsers = parser.add_subparsers(dest="action", required=True)
        for module in pkgutil.iter_modules(actions.__path__):
            action = import_module(f"{actions.__name__}.{module.name}").Command
            subparser = subparsers.add_parser(module.name, help=action.help, parents=[common])
            subparser.add_argument("--server", default=DEFAULT, help="The server's name.")
            action(self).add_arguments(subparser)

    def handle(self, *, action: str, **options: Any) -> None:
        import_module(f"{actions.__name__}.{action}").Command(self).execute(options)
