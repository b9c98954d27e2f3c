import json

import click

from cubuild.cli.options import Call, common_options
from cubuild.project.schema import json_schema

EDITOR_HINT = (
    "for completion in an editor: run `cubuild schema > cubuild.schema.json`, and start "
    "cubuild.yaml with\n  # yaml-language-server: $schema=cubuild.schema.json"
)


@click.command("schema")
@common_options
def command(call: Call) -> None:
    """Print the JSON Schema of cubuild.yaml, for editors."""
    schema = json_schema()
    call.result(schema, json.dumps(schema, indent=2))
