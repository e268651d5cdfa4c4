"""Questions that the client answers by itself: of its model, and of its folders."""

from collections.abc import Mapping, Sequence
from typing import Any

from mcp_app.core.content import Message, text_block
from mcp_app.core.questions.base import Question, awaitable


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
        from pydantic.alias_generators import to_camel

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
        import mcp_types

        if "tools" in self.options:
            return awaitable(mcp_types.CreateMessageResultWithTools).model_validate(response)
        return awaitable(mcp_types.CreateMessageResult).model_validate(response)


class Roots(Question):
    method = "roots/list"
    capability = "roots"
    purpose = "ask for the client's folders"

    def read(self, response: Mapping[str, Any]) -> Any:
        import mcp_types

        return awaitable(list)(mcp_types.ListRootsResult.model_validate(response).roots)
