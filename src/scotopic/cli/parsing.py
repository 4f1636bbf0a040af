"""Build command-line flags from the definitions of the options, and parse them with tyro."""

import logging
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, make_dataclass
from itertools import takewhile
from typing import Annotated, Any, get_args, get_origin

import tyro
from tyro.conf import DisallowNone, FlagCreatePairsOff, OmitArgPrefixes, Positional, arg

from scotopic.cli import COMMANDS, HELP_ALL
from scotopic.cli.sections import sections_of
from scotopic.errors import InputError
from scotopic.methods.registry import AUTO, METHODS, method_defaults, methods_taking
from scotopic.options.checks import Options, bare_type, choices_of, flag, validate_option
from scotopic.options.corruptions import CORRUPTION_NAMES
from scotopic.options.methods import METHOD_OPTIONS
from scotopic.options.noise import SENSOR_FLAGS
from scotopic.planning.recipes import FIELD_DEFAULTS, VARIES, defaults_text, format_default
from scotopic.planning.user_options import TRAIN_OPTIONS, options_for
from scotopic.tasks.registry import TASKS

log = logging.getLogger(__name__)

# A dataclass field: its type, and its default if it has one.
Field = tuple[Any, ...]

DATA_HELP = (
    "To classify: a folder with a subfolder for each class, a manifest (a table of files and "
    "labels), an .npz file, IDX files or CIFAR batches; or cifar10, cifar100, mnist or "
    "fashion-mnist, which are downloaded. To restore: input/ and target/ folders, a manifest "
    "of pairs, or images without targets."
)
SHORT_DATA_HELP = (
    "A folder with a subfolder for each class, or a CSV file of labels. To restore images: "
    "noisy images, or input/ and target/ folders."
)
_DEFAULTS_HINT = (
    f"A default that is {VARIES} depends on the task, the model and the data. The Defaults "
    "page of the manual has the rules, and the config.toml of each run records the values "
    "that it used. The paper's benchmark means a run with --mix poisson, as in the SharpDRO "
    "paper."
)
NAMES = {"task": tuple(TASKS), "method": (AUTO, *METHODS), "corruption": CORRUPTION_NAMES}
_METAVARS = {
    **dict.fromkeys(("group", "report_by", "box_columns"), "COLUMN..."),
    **dict.fromkeys(("split_by", "path_column", "label_column"), "COLUMN"),
    **dict.fromkeys(("split_column", "severity_column", "target_column"), "COLUMN"),
    "split_names": "TRAIN VAL TEST",
    "image_size": "N|WxH",
    "image_root": "DIR",
    "weights": "RUN|FILE",
    "teacher": "RUN",
    "model": "NAME",
    "budget": "SECONDS",
    "bursts": "SECONDS",
    "sort": "DIR",
    "unlabelled": "PATH...",
    "night_camera": "LIGHT NOISE GREY",
    "classes": "NAME...|FILE",
    **dict.fromkeys(("target_class", "empty_class"), "NAME"),
    **dict.fromkeys(("photons", "stops"), "S1 S2 S3 S4 S5"),
}


@dataclass(frozen=True, eq=False)
class _CheckedAs:
    """A marker that attaches an option's full annotation to its flag, for validation.

    The flag's own type lacks the option's constraints, such as its range.
    """

    annotation: Any


def parse(
    command: str,
    fields: Mapping[str, Field],
    arguments: Sequence[str],
    summary: str = "",
    first: Collection[str] = (),
    everyday: Mapping[str, Field] | None = None,
) -> dict[str, Any]:
    """Parse a command's `arguments`, and return the value of each field.

    On bad usage, the process exits with status 2.

    Args:
        command: The command's name, such as "train" or "study widths".
        fields: The command's flags and positional arguments, by name.
        arguments: The words that follow the command's name.
        summary: The text at the top of the help. By default, the command's entry in `COMMANDS`.
        first: The fields that `--help-all` shows at the top, before its headings.
        everyday: The fields that the short `--help` shows. By default, it shows them all.
    """
    summary = summary or COMMANDS[command]
    words = set(takewhile("--".__ne__, arguments))
    if HELP_ALL in words:
        arguments = ["--help"]
        summary += f"\n\n{_DEFAULTS_HINT}" if "epochs" in fields and everyday else ""
    elif everyday and words & {"-h", "--help"}:
        summary += f"\n\nThese are the everyday options. {HELP_ALL} lists the others too."
        fields, first, arguments = everyday, everyday, ["--help"]
    flags = (name for name, field in fields.items() if len(field) > 1)
    sections = sections_of(flags, first)
    in_sections = {name for names in sections.values() for name in names}
    top_level = {name: field for name, field in fields.items() if name not in in_sections}
    for title, names in sections.items():
        section = _schema({name: fields[name] for name in names})
        top_level[f"{title}_"] = (Annotated[section, arg(name=title.replace("_", " "))],)
    parsed: Any = tyro.cli(
        _schema(top_level),
        config=(OmitArgPrefixes,),
        args=arguments,
        prog=f"scotopic {command}",
        description=summary,
    )
    values = dict(vars(parsed))
    for title in sections:
        values |= vars(values.pop(f"{title}_"))
    _check_repeats(fields, arguments)
    _check_values(fields, values)
    return {name: values[name] for name in fields}


def _schema(fields: Mapping[str, Field]) -> type:
    """Build the dataclass from which tyro derives the flags for `fields`."""
    specification: list[Any] = [(name, *field) for name, field in fields.items()]
    return make_dataclass("Flags", specification, kw_only=True, namespace={"__doc__": " "})


def _check_values(fields: Mapping[str, Field], values: Options) -> None:
    """Validate the parsed values against their options' constraints.

    The library does so too, but only after the slow import of torch.
    """
    for name, (kind, *_) in fields.items():
        for mark in get_args(kind):
            if isinstance(mark, _CheckedAs) and values[name] is not None:
                validate_option(name, mark.annotation, values[name])


def _checked_as(annotation: Any, field: Field) -> Field:
    """Return `field`, marked so that its value is validated against `annotation`."""
    kind, default = field
    return Annotated[kind, _CheckedAs(annotation)], default


def _check_repeats(fields: Mapping[str, Field], arguments: Sequence[str]) -> None:
    """Raise an error if a flag that takes a list is repeated, and warn about other repeated flags.

    tyro keeps only the last occurrence, whereas users of other tools may expect the lists to be
    joined.
    """
    words = takewhile("--".__ne__, arguments)
    names = (word[2:].partition("=")[0].replace("-", "_") for word in words if word[:2] == "--")
    for name, count in Counter(names).items():
        if count == 1 or name not in fields or (kind := bare_type(fields[name][0])) is bool:
            continue
        repeated = f"{flag(name)} is given more than once."
        if get_origin(kind) in (tuple, list, Sequence):
            raise InputError(f"{repeated} Put all its values after one {flag(name)}.")
        log.warning(f"{repeated} It takes one value, so the last counts.")


def positional(kind: Any, metavar: str, text: str) -> Field:
    """Make a required positional argument of type `kind`, with the help `text`."""
    return (Annotated[kind, Positional, arg(metavar=metavar, help=text)],)


def required(kind: Any, metavar: str, text: str) -> Field:
    """Make a required flag of type `kind`, with the help `text`."""
    return (Annotated[kind, arg(metavar=metavar, help=text)],)


def optional(kind: Any, metavar: str | None, text: str) -> Field:
    """Make a flag that is None unless given, so that a config, a run or a recipe can set it."""
    shown = arg(metavar=metavar, help=text, help_behavior_hint="")
    return Annotated[kind | None, DisallowNone, shown], None


def switch(text: str) -> Field:
    """Make a boolean flag that is off by default and has no `--no-` form."""
    return Annotated[FlagCreatePairsOff[bool], arg(help=text, help_behavior_hint="")], False


ALLOW_CODE = switch(
    "Allow a run or a config file to import the Python code that it names as its model or "
    "method (package.module:name). Use this only for files that you trust."
)


def own_methods_options(arguments: Sequence[str]) -> dict[str, Field]:
    """Return the extra flags that user-defined training methods in `arguments` accept, by name.

    Such a method is written as `package.module:Class` after `--method` or `--methods`. Its module
    is imported. The result is empty if there is none.
    """
    names, after_method_flag = [], False
    for word in (part for argument in arguments for part in argument.split("=", 1)):
        after_method_flag = word in ("--method", "--methods") or (
            after_method_flag and not word.startswith("-")
        )
        if after_method_flag and re.fullmatch(r"[\w.]+:[\w.]+", word):
            names.append(word)
    return {
        name: optional(bare_type(annotation), None, _description(annotation))
        for name, annotation in options_for(*names).items()
        if annotation is not TRAIN_OPTIONS.get(name)
    }


def _description(annotation: Any) -> str:
    """Return the help text in an option's annotation, or an empty string."""
    return getattr(annotation.__metadata__[-1], "description", None) or ""


def option(name: str, text: str | None = None) -> Field:
    """Make the flag for the `train` option `name`.

    Without `text`, the help is the option's description followed by its default.
    """
    annotation = TRAIN_OPTIONS[name]
    if text is None:
        text = _description(annotation)
        if name in FIELD_DEFAULTS and "Default" not in text:
            text = f"{text} {defaults_text(name, [task.recipe for task in TASKS.values()])}".strip()
    if name in METHOD_OPTIONS:
        defaults = (
            f"{format_default(method_defaults(method)[name])} for {method}"
            for method in methods_taking(name)
        )
        text += f" Default: {', '.join(defaults)}."
    if name in SENSOR_FLAGS:
        text = f"For --corruption sensor. {text}"
    if name == "gain":
        return _checked_as(annotation, optional(str, "FLOAT|auto", text))
    if name == "corruption":
        return optional(tuple[str, ...], "NAME...", f"{text} Any of: {', '.join(NAMES[name])}.")
    return flag_from_annotation(name, annotation, text)


def flag_from_annotation(name: str, annotation: Any, text: str | None = None) -> Field:
    """Make the flag for any option from its annotation. `text` replaces the annotation's help."""
    text = text or _description(annotation)
    if choices := NAMES.get(name) or choices_of(annotation):
        field = optional(str, "NAME", f"{text} One of: {', '.join(choices)}.")
    else:
        field = optional(bare_type(annotation), _METAVARS.get(name), text)
    return _checked_as(annotation, field)


def everyday_options(fields: Mapping[str, Field], **texts: str | None) -> dict[str, Field]:
    """Select the fields that the short `--help` shows.

    Each keyword names a field. Its value is a shorter help text, or None to keep the field's own.
    """
    selected = {}
    for name, text in texts.items():
        kind, *default = fields[name]
        selected[name] = (Annotated[kind, arg(help=text)] if text else kind, *default)
    return selected
