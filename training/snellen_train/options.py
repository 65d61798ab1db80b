"""Settings whose fields are also the options of a command."""

import argparse
from collections.abc import Collection
from dataclasses import field, fields
from typing import Any, TypeVar

Value = TypeVar("Value")


def option(default: Value, help_text: str) -> Value:
    return field(default=default, metadata={"help": help_text})


def add_options(parser: argparse.ArgumentParser, settings: Any, without: Collection[str] = ()) -> None:
    """Adds an option for each field of the dataclass, with the value in `settings` as its default."""
    group = parser.add_argument_group("training")
    for setting in (setting for setting in fields(settings) if setting.name not in without):
        default = getattr(settings, setting.name)
        keywords: dict[str, Any] = {"type": type(default)}
        if isinstance(default, bool):
            keywords = {"action": "store_true"}
        elif isinstance(default, tuple):
            keywords = {"type": type(default[0]), "nargs": len(default)}
        name = "--" + setting.name.replace("_", "-")
        group.add_argument(
            name, default=default, help=f"{setting.metadata['help']} (%(default)s)", **keywords
        )


def read_options(args: argparse.Namespace, settings_type: type[Value]) -> Value:
    names = [setting.name for setting in fields(settings_type)]  # type: ignore[arg-type]
    return settings_type(**{name: getattr(args, name) for name in names if name in args})
