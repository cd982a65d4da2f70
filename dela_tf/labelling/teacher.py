"""A language model behind an OpenAI-compatible endpoint."""

import json
import os
import re
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from dela_tf.support import checks
from dela_tf.support.errors import InputError, quote, require, without_secrets

if TYPE_CHECKING:
    import openai

Message: TypeAlias = Mapping[str, object]
KEY_VARIABLE = "OPENAI_API_KEY"
_SECONDS_FOR_AN_ANSWER = 300.0
_NO_SUCH_MODEL = re.compile(r"(?i)model.{0,80}(not found|not exist|unknown|invalid)|invalid model")
_CONTEXTS, _CHARACTERS_PER_TOKEN = (2048, 4096, 8192), 6  # Few texts have longer tokens.


class TeacherError(InputError):
    """No request can succeed, as with a wrong key or model, so the job must stop."""


class Question(NamedTuple):
    """A conversation, the JSON schema of its answer, and the most tokens that this may take."""

    messages: Sequence[Message]
    schema: Mapping[str, object]
    most_tokens: int = 2048


class Reply(NamedTuple):
    """The JSON object that the teacher answered, or else the `fault`; and the tokens used.

    A fault `is_transient` if the server could not be reached or was overloaded.
    """

    answer: Mapping[str, object] | None
    fault: str = ""
    tokens: int = 0
    is_transient: bool = False


class Teacher:
    """Sends questions to one model. Threads may share it.

    Args:
        endpoint: The server's base URL, such as `http://127.0.0.1:8080/v1`. There is no default,
            and no redirect is followed. Any key is read from `OPENAI_API_KEY`.
        model: The model's name on that server.
        concurrency: The most requests under way at a time.
    """

    def __init__(self, endpoint: str, model: str, concurrency: int = 8) -> None:
        is_url = re.match(r"(?i)https?://[^/\s]", endpoint)
        require(is_url, "endpoint", "a URL such as http://127.0.0.1:8080/v1", endpoint)
        require(model.strip(), "teacher", "a model's name", model)
        self.endpoint = endpoint.rstrip("/").removesuffix("/chat/completions")
        self.model, self.concurrency = model, checks.count("concurrency", concurrency)
        self._limit_name, self._sampling = "max_tokens", {"temperature": 0}
        self._lock = threading.Lock()

    def __repr__(self) -> str:
        return f"Teacher({without_secrets(self.endpoint)!r}, {self.model!r})"

    @property
    def source(self) -> str:
        """The `label_source` of the rows that this teacher labels."""
        return f"model:{self.model}"

    def request(self, question: Question) -> dict[str, object]:
        """Return the body of the request for a question."""
        schema = {"name": "answer", "strict": True, "schema": question.schema}
        return {
            "model": self.model,
            "messages": question.messages,
            "response_format": {"type": "json_schema", "json_schema": schema},
            self._limit_name: question.most_tokens,
            **self._sampling,
        }

    def ask(self, question: Question) -> Reply:
        """Ask once. The client repeats a request twice if the server is busy or fails.

        Raises:
            TeacherError: The key, the model or the address is wrong, or the credit is spent.
        """
        import openai

        body = self.request(question)
        try:
            with self._lock:
                client = self._client
            return _reply(client.post("/chat/completions", body=body, cast_to=object), question)
        except openai.APIStatusError as error:
            if error.status_code == 400 and self._adapted(error.message, body):
                return self.ask(question)
            return self._failure(error.status_code, error.message)
        except (openai.APIError, ValueError) as error:  # The connection, or a body that is no JSON.
            return Reply(None, f"no answer ({type(error).__name__})", is_transient=True)

    @cached_property
    def _client(self) -> "openai.OpenAI":
        import openai

        return openai.OpenAI(
            base_url=self.endpoint,
            api_key=os.environ.get(KEY_VARIABLE) or "none",  # A local server needs none.
            timeout=_SECONDS_FOR_AN_ANSWER,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def _adapted(self, complaint: str, sent: Mapping[str, object]) -> bool:
        """Leave out what a reasoning model refuses, and say whether the request has changed."""
        if "max_completion_tokens" in complaint and "max_tokens" in sent:
            self._limit_name = "max_completion_tokens"
        elif "temperature" in complaint and "temperature" in sent:
            self._sampling = {}
        else:
            return False
        return True

    def _failure(self, status: int, message: str) -> Reply:
        key = os.environ.get(KEY_VARIABLE)
        said = quote(
            re.sub(r"\bsk-[\w*-]+", "KEY", message.replace(key, "KEY") if key else message), 200
        )
        if status in (401, 403):
            remedy = f"refused the key ({said}); set {KEY_VARIABLE} to one that may use this model"
        elif status == 402 or "insufficient_quota" in message:
            remedy = f"has no credit left for this key ({said}); add some"
        elif status in (404, 405) or 300 <= status < 400 or _NO_SUCH_MODEL.search(message):
            remedy = f"does not serve {self.model!r} ({said}); check --teacher and --endpoint"
        elif status == 400 and re.search("response_format|json_schema", message):
            remedy = f"takes no JSON schema for {self.model!r} ({said}); choose another model"
        else:
            is_transient = status in (408, 409, 429) or status >= 500
            return Reply(None, f"status {status}, {said}", is_transient=is_transient)
        raise TeacherError(f"{self.endpoint} {remedy}.")


def _reply(response: object, question: Question) -> Reply:
    """Read a completion, whatever a server has put into it."""
    match response:
        case {"choices": [{"message": dict(message), **choice}, *_], **rest}:
            usage = given if isinstance(given := rest.get("usage"), dict) else {}
        case _:
            return Reply(None, "no completion in the reply", is_transient=True)
    read, written = (_count(usage.get(name)) for name in ("prompt_tokens", "completion_tokens"))
    tokens = _count(usage.get("total_tokens")) or read + written
    if message.get("refusal") or choice.get("finish_reason") == "content_filter":
        return Reply(None, "refused", tokens)
    if choice.get("finish_reason") == "length":
        return Reply(None, "cut off", tokens)
    if _was_cut_to_fit(question, read):
        return Reply(None, "too long for the server's context", tokens)
    try:
        answer = json.loads(re.sub(r"^\s*```(json)?|```\s*$", "", message.get("content")))  # type: ignore[arg-type]
    except (TypeError, ValueError, RecursionError):
        answer = None
    return (
        Reply(answer, "", tokens) if isinstance(answer, dict) else Reply(None, "not JSON", tokens)
    )


def _count(value: object) -> int:
    return value if isinstance(value, int) else 0


def _was_cut_to_fit(question: Question, tokens_read: int) -> bool:
    """Say whether the server read just as much as a usual context holds, of a longer prompt."""
    length = sum(len(m["content"]) for m in question.messages if isinstance(m["content"], str))
    is_full = any(0 <= size - tokens_read <= 8 for size in _CONTEXTS)
    return is_full and length > _CHARACTERS_PER_TOKEN * tokens_read
