"""What a call can ask of the client."""

from mcp_app.core.questions.answers import Answers, InputRequired
from mcp_app.core.questions.base import Question, Ready
from mcp_app.core.questions.client import Roots, Sample
from mcp_app.core.questions.elicitation import Answer, Elicit

__all__ = ["Answer", "Answers", "Elicit", "InputRequired", "Question", "Ready", "Roots", "Sample"]
