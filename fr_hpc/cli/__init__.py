"""The `frhpc` command. A command's module is imported only when that command is called."""

import importlib
import sys
from typing import Any

import click

from fr_hpc.errors import FrhpcError, UsageError

# The summaries stand here so that `frhpc --help` imports none of the commands.
COMMANDS = {
    "init": "Write a job file and a site profile for this machine.",
    "index": "Build a store from your documents.",
    "stage": "Download a job's weights, so that it runs offline.",
    "check": "Try a job on its real resources, and forecast its cost.",
    "submit": "Run a job here or on a cluster.",
    "status": "Show how far runs have come, and why they wait.",
    "logs": "Show a run's logs.",
    "resume": "Carry on with an unfinished run.",
    "cancel": "Stop a run and all its later rounds.",
    "gather": "Merge a run's slices, or derive verdicts at other thresholds.",
    "eval": "Score a run against its gold labels.",
    "report": "Write an HTML page, a table of claims, or JUnit XML.",
    "compare": "Compare runs or groups of answers, with intervals.",
    "diff": "List the claims whose verdict changed between two runs.",
    "label": "Label a random sample of a run's answers.",
    "calibrate": "Fit the judge to your labels.",
    "train": "Train a small judge on your labels, or on a larger judge's verdicts.",
    "verify": "Fact-check one text.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        try:
            command: click.Command = importlib.import_module(f"fr_hpc.cli.{cmd_name}").command
        except KeyboardInterrupt:
            click.echo(f"Interrupted before `frhpc {cmd_name}` had done anything.", err=True)
            raise
        return command

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and args[0][:1] != "-" and not ctx.resilient_parsing:
            from fr_hpc.settings import suggest

            ctx.fail(f"There is no command '{args[0]}'. {suggest(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        from fr_hpc.cli.output import escapes_as_text, note

        wants_json = "--json" in ctx.args
        try:
            with escapes_as_text(ctx):
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when the reader of a pipe has gone
        except (FrhpcError, OSError) as error:
            if wants_json:
                import json

                click.echo(json.dumps({"error": str(error)}))
            note(f"Error: {error}")
            sys.exit(2 if isinstance(error, UsageError) else 1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="frhpc", prog_name="frhpc")
def main() -> None:
    """Fact-check a model's answers against your own documents.

    \b
    Example:
      frhpc submit --input answers.jsonl --corpus docs.jsonl --run runs/first --wait
    """
