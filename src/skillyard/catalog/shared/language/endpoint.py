"""The operator's OpenAI-compatible chat API.

    async with Endpoint(context) as endpoint:
        reply = await endpoint.ask("Answer in French.", "What is a skill?")

A skill that uses it needs the network, and these in its pack.yaml:

    settings:
      allOf:
        - $ref: skillyard.toolkit.web
        - $ref: skillyard.catalog.shared.language
"""

import asyncio
import re
from collections import Counter
from collections.abc import Coroutine, Iterable
from typing import Annotated, Any, Self, TypeVar

import msgspec
from yarl import URL

from skillyard import (
    Context,
    SkillExecutionError,
    SkillLimitError,
    SkillUnavailableError,
    SkillValidationError,
)
from skillyard.toolkit.web import settings
from skillyard.toolkit.web.addresses import parse_url
from skillyard.toolkit.web.client import Client, Credential
from skillyard.toolkit.web.response import Response

T = TypeVar("T")
HOW_TO_SET = (
    "Set model_endpoint in the config to an OpenAI-compatible API, as in "
    "{url: 'https://api.openai.com/v1', model: NAME, key: {env: OPENAI_API_KEY}}."
)
_PATIENCE_SECONDS = 600  # A server says nothing until the whole reply is written.
_PAUSES = (0.5, 2, 6)
_TEMPORARY_STATUSES = (429, 500, 502, 503, 504, 529)  # 529 is Anthropic's "overloaded".
_NORMAL_ENDINGS = (None, "stop", "eos", "eos_token", "end_turn", "stop_sequence")
_OVERFLOW = re.compile("exceed_context_size_error|context_length_exceeded|maximum context length")
_OPENING = re.compile(r"\s*<think>")
# A tag that is only mentioned stands like a word, among spaces or in quotes.
_TAG_IN_USE = re.compile(
    r"""(?<![ `'"(])</think>|(?m:^)<think>(?=\n)|<think>(?![.,:;?!]?[\s`'")]|[.,:;?!]?\Z)"""
)
_SHORTEST_TOKEN = 20
_OLD_CAP, _NEW_CAP = "max_tokens", "max_completion_tokens"


class TooLongError(SkillLimitError):
    """The request or its reply did not fit. A shorter text may."""


class _Settings(msgspec.Struct, forbid_unknown_fields=True):
    url: str
    model: str
    key: settings.Value | None = None
    piece_bytes: Annotated[int, msgspec.Meta(ge=200)] = 6000
    parallel: Annotated[int, msgspec.Meta(ge=1, le=64)] = 4
    options: dict[str, Any] = {}


class _Part(msgspec.Struct):
    type: str = "text"
    text: str | None = None
    refusal: str | None = None


class _Message(msgspec.Struct):
    content: str | list[_Part | str] | None = None
    refusal: str | None = None

    def parts(self) -> list[_Part]:
        """Some servers give a list, in which a model's thoughts are parts of another type."""
        listed = self.content if isinstance(self.content, list) else [self.content or ""]
        return [_Part(text=each) if isinstance(each, str) else each for each in listed]


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(min_length=1)]
    model: str | None = None
    usage: _Usage | None = None


class Endpoint:
    """One call's connection to the language model. It limits parallel requests and counts the tokens."""

    def __init__(self, context: Context) -> None:
        if not context.settings["model_endpoint"]:
            raise SkillUnavailableError(f"This needs a language model, and none is set. {HOW_TO_SET}")
        chosen = self._settings = settings.read(
            context.settings["model_endpoint"], _Settings, "model_endpoint"
        )
        self._url = _chat_url(chosen.url)
        self._client = Client(context, patience=_PATIENCE_SECONDS)
        self.hide = self._client.hide
        # Some gateways take their key in the query.
        for secret in (
            chosen.key,
            *(each for each in self._url.query.values() if len(each) >= _SHORTEST_TOKEN),
        ):
            self.hide.add(secret or "")
        bearer = {"Authorization": f"Bearer {chosen.key}"} if chosen.key else {}
        self._credential = Credential(self._url.origin(), bearer)
        self._slots = asyncio.Semaphore(chosen.parallel)
        self._model = chosen.model
        self._cap_name = _OLD_CAP
        self._used: Counter[str] = Counter()
        self.piece_bytes = chosen.piece_bytes

    async def __aenter__(self) -> Self:
        await self._client.__aenter__()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        await self._client.__aexit__(kind, error, trace)

    @property
    def account(self) -> dict[str, Any]:
        """For a result's metadata: which model answered, and the requests and tokens that it took."""
        return {"model": self.hide(self._model), **self._used}

    async def ask(self, instructions: str | None, text: str, **options: Any) -> str:
        """The model's whole reply. One that was cut short raises `TooLongError`."""
        roles = {"system": instructions, "user": text}
        messages = [{"role": role, "content": content} for role, content in roles.items() if content]
        request = self._settings.options | options | {"model": self._settings.model, "messages": messages}
        async with self._slots:
            completion = self._read(await self._post_with_cap(request))
        self._model = completion.model or self._model
        usage = msgspec.structs.asdict(completion.usage or _Usage())
        self._used.update({"requests": 1} | {name: count for name, count in usage.items() if count})
        message, ending = completion.choices[0].message, completion.choices[0].finish_reason
        if ending == "length":
            raise TooLongError(
                "The model's reply was cut short (finish_reason: length). Ask for less, or raise the limit "
                "on its tokens or the server's context size."
            )
        if refusal := message.refusal or "".join(part.refusal or "" for part in message.parts()):
            raise SkillExecutionError(f"The model refused: {self.hide(refusal)[:500]}")
        if ending not in _NORMAL_ENDINGS:
            raise SkillExecutionError(
                f"The model's reply was cut short (finish_reason: {self.hide(str(ending))[:100]}). "
                "Change the text, or the model in model_endpoint."
            )
        said = "".join(part.text or "" for part in message.parts() if part.type in ("text", "output_text"))
        if not (reply := _without_thoughts(said, f"{instructions} {text}").strip()):
            raise SkillExecutionError(
                "The model's reply is empty. Try again, or change model_endpoint's model."
            )
        return self.hide(reply)

    async def _post_with_cap(self, request: dict[str, Any]) -> Response:
        """Ollama ignores the cap's new name in silence. OpenAI's newer models refuse the old, and say so."""
        caps = [request.pop(name) for name in (_OLD_CAP, _NEW_CAP) if name in request]
        while True:
            name = self._cap_name
            response = await self._post(msgspec.json.encode(request | ({name: caps[0]} if caps else {})))
            if not (caps and name == _OLD_CAP and response.status == 400 and _NEW_CAP in response.source):
                return response
            self._cap_name = _NEW_CAP

    async def _post(self, body: bytes) -> Response:
        pauses = iter(_PAUSES)
        while True:
            # The client itself waits out a Retry-After.
            response = await self._client.request(
                "POST",
                self._url,
                headers={"Content-Type": "application/json"},
                body=body,
                credential=self._credential,
                follow=False,
            )
            is_temporary = response.status in _TEMPORARY_STATUSES and not _OVERFLOW.search(response.source)
            if not is_temporary or (pause := next(pauses, None)) is None:
                return response
            await asyncio.sleep(pause)

    def _read(self, response: Response) -> _Completion:
        place = self._url.origin()
        if response.status in (401, 403):  # Without the body, where OpenAI quotes both ends of the key.
            raise SkillUnavailableError(
                f"{place} refused the request ({response.status}). Check the key in model_endpoint, and that "
                "it may use the model."
            )
        if response.status == 413 or (response.status >= 400 and _OVERFLOW.search(response.source)):
            raise TooLongError(
                "The text does not fit the model's context. Send less, or use a larger context."
            )
        try:
            return msgspec.json.decode(response.require_success().source, type=_Completion)
        except SkillExecutionError as error:
            if response.status in (404, 405) or response.status < 400:
                raise SkillUnavailableError(f"{error} Check the url and model in model_endpoint.") from None
            raise
        except (ValueError, RecursionError) as error:
            raise SkillExecutionError(
                f"{place} gave no chat completion: {error}. Check the url in model_endpoint."
            ) from None


async def together(requests: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """The results in order. The first failure ends the others, so that no more is paid for."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in requests]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


def _without_thoughts(said: str, asked: str) -> str:
    """Where a chat template opens the thoughts itself, the reply holds only their closing tag."""
    opening = _OPENING.match(said)
    start = opening.end() if opening else 0
    ends = _closing_tags(said, start)
    # A translation or a summary may repeat a tag of its text.
    if ends and (opening or len(ends) > len(_closing_tags(asked))):
        return said[ends[0] :]
    # No tag is sure to close them, so the first does, unless it is one of a pair in the answer.
    before, closing, after = said[start:].partition("</think>")
    is_own = closing and "<think>" not in before and said.count(closing) > asked.count(closing)
    return after if opening or is_own else said


def _closing_tags(text: str, start: int = 0) -> list[int]:
    """Where each closing tag ends that has no opening one after `start`."""
    ends, depth = [], 0
    for tag in _TAG_IN_USE.finditer(text, start):
        if tag[0] == "<think>":
            depth += 1
        elif depth:
            depth -= 1
        else:
            ends.append(tag.end())
    return ends


def _chat_url(written: str) -> URL:
    try:
        base = parse_url(written)
    except SkillValidationError:
        raise SkillUnavailableError(
            f"The url in model_endpoint must be an http or https URL with no password in it. {HOW_TO_SET}"
        ) from None
    path = base.path.rstrip("/").removesuffix("/chat/completions") if base.path != "/" else "/v1"
    return base.with_path(f"{path}/chat/completions", keep_query=True)
