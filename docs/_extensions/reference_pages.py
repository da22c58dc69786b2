"""A Sphinx extension that generates the reference of the command and of the study keys from the source."""

import json
from pathlib import Path

import typer

from itedist.cli.main import app
from itedist.study.schema import Study


def format_commands():
    """Return a section for each subcommand, with the text of its `--help`."""
    group = typer.main.get_command(app)
    parent = group.make_context("itedist", [], resilient_parsing=True, terminal_width=100)
    sections = []
    for name, command in group.commands.items():
        help_text = command.get_help(command.make_context(name, [], parent, resilient_parsing=True))
        sections.append(f"## itedist {name}\n\n```text\n{help_text}\n```")
    return "\n\n".join(sections)


def format_study_keys():
    """Return a section for each mapping in a study file, with a definition for each of its keys."""
    schema = Study.model_json_schema()
    schema["required"].remove("name")  # the loader fills it in
    sections = []
    for title, mapping in {"Study": schema, **schema["$defs"]}.items():
        if "properties" in mapping:
            sections += [f"## {title}", mapping.get("description", "")]
            for key, field in mapping["properties"].items():
                sections.append(f"`{key}`\n: {field['description']} {describe_default(key, field, mapping)}")
    return "\n\n".join(sections)


def describe_default(key, field, mapping):
    if key in mapping.get("required", []):
        return "It is required."
    if (default := field.get("default")) in (None, "", [], {}):
        return ""
    return f"The default is `{json.dumps({name: {} for name in default} if isinstance(default, dict) else default)}`."


def write_pages(sphinx):
    directory = Path(sphinx.srcdir, "_generated")
    directory.mkdir(exist_ok=True)
    (directory / "commands.md").write_text(format_commands(), encoding="utf-8")
    (directory / "study-keys.md").write_text(format_study_keys(), encoding="utf-8")


def setup(sphinx):
    sphinx.connect("builder-inited", write_pages)
