"""What a call can ask of the client."""

from mcp_app.questions.answers import Answers, InputRequired
from mcp_app.questions.base import Question, Ready
from mcp_app.questions.client import Roots, Sample
from mcp_app.questions.elicitation import Answer, Elicit

__all__ = ["Answer", "Answers", "Elicit", "InputRequired", "Question", "Ready", "Roots", "Sample"]
