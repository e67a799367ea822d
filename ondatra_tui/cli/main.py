"""The `ondatra-tui` command."""

from importlib import import_module
from pathlib import Path
from typing import Any

import click

from ondatra_tui import __version__
from ondatra_tui.cli.output import echo_error
from ondatra_tui.errors import OUT_OF_MEMORY, UserError, is_out_of_memory

_INTERRUPTED = 130
FOLDER = click.Path(file_okay=False, path_type=Path)
_FILE = click.Path(dir_okay=False, path_type=Path)
_COMMANDS = {
    "watch": ("watch",),
    "run": ("run",),
    "diff": ("diff", "restate"),
    "project": ("demo", "init", "adopt"),
    "query": ("sql", "rows"),
    "history": ("status", "history", "backtest"),
    "incidents": ("incidents", "incident", "report"),
    "tuning": ("tune", "suggest", "promote", "demote"),
}
"""The commands in each module of `commands`, in the order of the help."""


def remember(context: click.Context, parameter: click.Parameter, value: object) -> None:
    """Keep a shared option's value for the command's `Invocation`."""
    if value is not None:
        context.ensure_object(dict)[parameter.name] = value


def project_options(*, top: bool) -> list[click.Option]:
    """The options that say where and on what to work, which may come before or after the command."""

    def option(*names: str, envvar: str | None = None, **more: Any) -> click.Option:
        shown: dict[str, Any] = {"envvar": envvar, "show_envvar": True} if top else {"hidden": True}
        return click.Option(names, expose_value=False, callback=remember, **shown, **more)

    project_help = "The project. [default: the nearest folder upward with models/ or dbt_project.yml]"
    from_help = "Work in a private copy of this project's database and history."
    history_help = "The SQLite file of runs and measurements."
    return [
        option("-C", "directory", type=FOLDER, metavar="DIR", help=project_help),
        option("--database", envvar="ONDATRA_DATABASE", metavar="FILE", help="A DuckDB file, or a ducklake: address."),
        option("--history", envvar="ONDATRA_HISTORY", type=_FILE, metavar="FILE", help=history_help),
        option(
            "--from", "production", envvar="ONDATRA_FROM", type=FOLDER, metavar="DIR", help=from_help, is_eager=True
        ),
        option("--vars", "variables", metavar="YAML", help="Variables for dbt, as for its own --vars."),
    ]


class CommandGroup(click.Group):
    """The command group, which imports only the command that is called, and reports user errors as plain messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _COMMANDS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import the command's module. An unknown name imports them all, so that click can suggest the nearest."""
        if cmd_name == "run" and cmd_name not in self.commands:
            import_module("ondatra_tui.sql.parser").start_early()
        modules = [module for module, names in _COMMANDS.items() if cmd_name in names]
        for module in modules or _COMMANDS:
            for name in _COMMANDS[module]:
                if name not in self.commands:
                    command = getattr(import_module(f"ondatra_tui.cli.commands.{module}"), name)
                    command.params += project_options(top=False)
                    self.add_command(command)
        return super().get_command(ctx, cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            echo_error(str(error))
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            echo_error(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
            ctx.exit(2)
        except KeyboardInterrupt:
            echo_error("interrupted; whatever was under way is rolled back")
            ctx.exit(_INTERRUPTED)
        except Exception as error:
            if not is_out_of_memory(error):
                raise
            echo_error(OUT_OF_MEMORY)
            ctx.exit(2)


@click.group(cls=CommandGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="ondatra-tui")
def main() -> None:
    """Run SQL models on DuckDB in transactions, roll back what fails an audit, and tune warnings on their history.

    New here? `ondatra-tui demo` opens a small shop in the dashboard, and `ondatra-tui init` starts your own project.

    MODEL is a name, a file or a glob. CHECK is a directive's line number, or a unique part of its text.

    Exit status: 0 all well, 1 a model is not ok or an action was refused, 2 wrong usage or nothing could be opened.
    """


main.params += project_options(top=True)
