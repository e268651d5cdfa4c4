"""Questions to the user."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from django.forms import BaseForm, PasswordInput

from mcp_app.core.questions.base import Question, Ready
from mcp_app.exceptions import ToolError
from mcp_app.inputs.form_data import form_data
from mcp_app.inputs.form_schemas import form_schema
from mcp_app.inputs.schema import Schema, alternatives, plain_schema, tidy_arguments
from mcp_app.inputs.validation import validate, validate_json_schema

NO_SECRETS = "The protocol forbids asking for a secret in a form. Send the user to a url=."


@dataclass(frozen=True)
class Answer(Ready):
    """The user's reply. It is true if they accepted; ``data`` is what they filled in."""

    action: str
    data: Any = None

    def __bool__(self) -> bool:
        return self.action == "accept"


@dataclass(frozen=True)
class Elicit(Question):
    """``schema`` is a pydantic model, a Django form class, a JSON Schema, or for one value its
    type or a list of choices. None just confirms.
    """

    method = "elicitation/create"
    capability = "elicitation"
    purpose = "put a question to the user"

    message: str
    schema: Any = None
    url: str | None = None

    def requires(self) -> dict[str, Any]:
        return {"elicitation": {"url" if self.url else "form": {}}}

    def is_supported(self, capabilities: Mapping[str, Any]) -> bool:
        # An empty capability is how clients said "form" before there were modes.
        if capabilities.get("elicitation") == {}:
            return not self.url
        return super().is_supported(capabilities)

    def get_params(self) -> dict[str, Any]:
        if self.url:
            return {"mode": "url", "message": str(self.message), "url": self.url}
        return {"mode": "form", "message": str(self.message), "requestedSchema": self.get_schema()}

    def get_schema(self) -> Schema:
        if self.schema is None or isinstance(self.schema, dict):
            return self.schema or {"type": "object", "properties": {}}
        if self.is_form:
            if any(isinstance(f.widget, PasswordInput) for f in self.schema.base_fields.values()):
                raise TypeError(NO_SECRETS)
            return flat_schema(form_schema(self.schema))
        return flat_schema(plain_schema(self.get_model().model_json_schema()))

    @property
    def is_form(self) -> bool:
        return isinstance(self.schema, type) and issubclass(self.schema, BaseForm)

    def get_model(self) -> Any:
        import pydantic

        if hasattr(self.schema, "model_json_schema"):
            return self.schema
        kind: Any = Literal[*self.schema] if isinstance(self.schema, list) else self.schema
        return pydantic.create_model("Answer", value=(kind, ...))

    def read(self, response: Mapping[str, Any]) -> Answer:
        action, content = response.get("action"), response.get("content") or {}
        if action not in ("accept", "decline", "cancel") or not isinstance(content, dict):
            raise ValueError
        if action != "accept" or self.schema is None:
            return Answer(action)
        return Answer(action, self.clean(content))

    def clean(self, content: dict[str, Any]) -> Any:
        if isinstance(self.schema, dict):
            validate_json_schema(self.schema, content)
            return content
        content = tidy_arguments(self.get_schema(), content)
        if not self.is_form:
            model = self.get_model()
            filled = validate(model.__pydantic_validator__, content)
            return filled if model is self.schema else filled.value
        form = self.schema(*form_data(self.schema(), content))
        if not form.is_valid():
            raise ToolError("The user's answer is not valid:", fields=form.errors)
        return form.cleaned_data


def flat_schema(schema: Schema) -> Schema:
    properties = {name: flat_field(name, field) for name, field in schema["properties"].items()}
    return {"type": "object", "properties": properties, "required": schema.get("required", [])}


def flat_field(name: str, declared: Schema) -> Schema:
    """Keep to what a client's form can show: one plain type, or a choice of strings."""
    first = next(option for option in alternatives(declared) if option.get("type") != "null")
    field = {k: v for k, v in (first | declared).items() if k != "anyOf" and v is not None}
    kinds = field.get("type", "string")
    field["type"] = kinds if isinstance(kinds, str) else next(k for k in kinds if k != "null")
    if field.get("format") == "password":
        raise TypeError(NO_SECRETS)
    if field.get("format") not in ("email", "uri", "date", "date-time"):
        field.pop("format", None)
    if "enum" in field:
        field["enum"] = [choice for choice in field["enum"] if choice is not None]
    if field["type"] == "number" and "default" in field:  # A Decimal's is a string.
        field["default"] = float(field["default"])
    if field["type"] == "array" and "enum" in field.get("items", {}):
        field["items"] = {"type": "string", "enum": list(map(str, field["items"]["enum"]))}
    elif field["type"] in ("array", "object"):
        raise TypeError(f"A client's form cannot show {name!r}. Use a plain value or choices.")
    return field
