"""What a call can ask of the client, and the answers that it has been given."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Literal, Self

from django.forms import BaseForm, PasswordInput

from mcp_app import codec
from mcp_app.content import Message, text_block
from mcp_app.exceptions import Interruption, MissingCapability, ToolError
from mcp_app.form_data import form_data
from mcp_app.form_schemas import form_schema
from mcp_app.schema import Schema, alternatives, plain_schema, tidy_arguments

NO_SECRETS = "The protocol forbids asking for a secret in a form. Send the user to a url=."


class Ready:
    """Nothing waits for this, so ``await`` on it is allowed and optional."""

    def __await__(self) -> Generator[None, None, Self]:
        yield from ()
        return self


@cache
def awaitable(kind: type) -> Any:
    return type(kind.__name__, (Ready, kind), {"__module__": __name__})


class Question:
    method: ClassVar[str]
    capability: ClassVar[str]
    purpose: ClassVar[str]

    def get_params(self) -> dict[str, Any]:
        return {}

    def requires(self) -> dict[str, Any]:
        return {self.capability: {}}

    def is_supported(self, capabilities: Mapping[str, Any]) -> bool:
        declared = capabilities.get(self.capability)
        return isinstance(declared, dict) and all(
            part in declared for part in self.requires()[self.capability]
        )

    def read(self, response: Mapping[str, Any]) -> Any:
        raise NotImplementedError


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
        if hasattr(self.schema, "model_json_schema"):
            return self.schema
        from pydantic import create_model  # Slow to import.

        kind: Any = Literal[*self.schema] if isinstance(self.schema, list) else self.schema
        return create_model("Answer", value=(kind, ...))

    def read(self, response: Mapping[str, Any]) -> Answer:
        action, content = response.get("action"), response.get("content") or {}
        if action not in ("accept", "decline", "cancel") or not isinstance(content, dict):
            raise ValueError
        if action != "accept" or self.schema is None:
            return Answer(action)
        return Answer(action, self.clean(content))

    def clean(self, content: dict[str, Any]) -> Any:
        if isinstance(self.schema, dict):
            from mcp_app.validation import validate_json_schema  # Slow to import.

            validate_json_schema(self.schema, content)
            return content
        content = tidy_arguments(self.get_schema(), content)
        if not self.is_form:
            from mcp_app.validation import validate  # Slow to import.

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


class Sample(Question):
    """Further keywords, such as ``temperature`` or ``tools``, go to the client in camel case."""

    method = "sampling/createMessage"
    capability = "sampling"
    purpose = "ask the client's model"

    def __init__(self, messages: str | Sequence[Any], *, max_tokens: int = 1024, **options: Any):
        self.messages = [messages] if isinstance(messages, str) else messages
        self.options = {"max_tokens": max_tokens, **options}

    def requires(self) -> dict[str, Any]:
        names_tools = not self.options.keys().isdisjoint(["tools", "tool_choice"])
        return {"sampling": {"tools": {}} if names_tools else {}}

    def get_params(self) -> dict[str, Any]:
        from pydantic.alias_generators import to_camel  # Slow to import.

        options = {to_camel(name): value for name, value in self.options.items()}
        return {"messages": [self.spell(message) for message in self.messages], **options}

    def spell(self, message: str | Message | Mapping[str, Any]) -> Mapping[str, Any]:
        if isinstance(message, Mapping):
            return message
        turn = message if isinstance(message, Message) else Message(message)
        block = (
            text_block(turn.content) if isinstance(turn.content, str) else turn.content.as_block()
        )
        return {"role": turn.role, "content": block}

    def read(self, response: Mapping[str, Any]) -> Any:
        import mcp_types  # Slow to import.

        if "tools" in self.options:
            return awaitable(mcp_types.CreateMessageResultWithTools).model_validate(response)
        return awaitable(mcp_types.CreateMessageResult).model_validate(response)


class Roots(Question):
    method = "roots/list"
    capability = "roots"
    purpose = "ask for the client's folders"

    def read(self, response: Mapping[str, Any]) -> Any:
        import mcp_types  # Slow to import.

        return awaitable(list)(mcp_types.ListRootsResult.model_validate(response).roots)


class InputRequired(Interruption):
    """Stops a call until questions are answered.

    ``requests`` holds each question's method and params by its key, and ``digests`` the
    fingerprint under which its answer is to be recorded.
    """

    def __init__(self, requests: dict[str, dict[str, Any]], digests: dict[str, str]):
        self.requests = requests
        self.digests = digests


class Answers:
    """Responses by the fingerprint of their question and of all that was asked and answered
    before it, so that a yes to "Sure?" counts only after the "Pay 10?" that it followed.
    """

    def __init__(self, recorded: Mapping[str, Any] | None = None):
        self.recorded = recorded or {}
        self.asked = 0
        self.trail = ""

    def next_key(self) -> str:
        self.asked += 1
        return f"question_{self.asked}"

    def get(
        self, questions: Mapping[str, Question], capabilities: Mapping[str, Any]
    ) -> dict[str, Any]:
        answers, heard = {}, {}
        missing = InputRequired({}, {})
        for key, question in questions.items():
            request = {"method": question.method, "params": question.get_params()}
            digest = codec.digest(self.trail, key, request)
            if digest in self.recorded:
                heard[digest] = self.recorded[digest]
                answers[key] = self.read(question, heard[digest])
            elif question.is_supported(capabilities):
                missing.requests[key] = codec.decode(codec.encode(request))
                missing.digests[key] = digest
            else:
                raise MissingCapability(
                    f"This call has to {question.purpose}, and this client cannot do that: it "
                    f"did not declare the {question.capability} capability in the form needed. "
                    "Nothing was changed. Use a client that supports it.",
                    required=question.requires(),
                )
        if missing.requests:
            raise missing
        self.trail = codec.digest(self.trail, heard)
        return awaitable(dict)(answers)  # type: ignore[no-any-return]

    def read(self, question: Question, response: Mapping[str, Any]) -> Any:
        try:
            return question.read(response)
        except ValueError:
            raise ToolError(f"The client's answer is not a {question.method} result.") from None
