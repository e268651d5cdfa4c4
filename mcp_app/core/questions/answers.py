"""The answers that a call has been given, and stopping it for those that it lacks."""

from collections.abc import Mapping
from typing import Any

from mcp_app.core.questions.base import Question, awaitable
from mcp_app.exceptions import Interruption, MissingCapability, ToolError
from mcp_app.inputs import codec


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
