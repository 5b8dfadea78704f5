"""The interpreter as a skill."""

import os
import re
from typing import Any

from skillyard import Context, InputPath, OutputPath, SkillError, SkillValidationError, skill
from skillyard.catalog.shared.results import object_with

from .bridge import Bridge
from .capture import Streams
from .folder import enter, files_made
from .program import Program
from .report import explain
from .values import plain

_PYTHON = r"(?:[ci]?python|\.?py)[ -]?(?:3(?:\.?[\dx]{1,2}){0,2})?|"
_TEXT = {"type": "string"}


@skill(
    category="code",
    tags=["python", "code", "sandbox", "interpreter"],
    capabilities=["code_execution"],
    examples=[
        "Run this Python snippet and show me what it prints",
        "Write a script that analyses this data with numpy",
        "Pass the output of one tool to another without reading it",
        "Call a skill for each of these items and add up the results",
    ],
    output_schema=object_with(stdout=_TEXT, stderr=_TEXT, value={}, files={"type": "array"}),
)
def code_execute(
    code: str,
    context: Context,
    language: str = "python",
    input_paths: list[InputPath] | None = None,
    output_folder: OutputPath | None = None,
) -> dict[str, Any]:
    """Run Python code in a sandbox, where it can also call other skills.

    Returns `stdout`, `stderr`, the `value` of the last expression (its repr if it is not JSON) and the
    `files` made in the current folder. It is CPython with the installed libraries, numpy among them.
    Top-level `await` works. There is no network, pip or stdin, and nothing is kept between calls. It reads
    none of the user's files but `input_paths`. The default limits are 60 seconds and 4 GB.

    `call_skill("name", key=value)` gives another skill's output, or raises `SkillError` with `code` and
    `message`. For several at once: `await asyncio.gather(*(call_skill_async("name", n=n) for n in ns))`.
    These three names need no import. Pass large data between skills this way, and return only a summary.
    Those skills find paths in the user's workspace, not in the code's folder.

    Args:
        code: The Python source.
        language: Only Python is supported.
        input_paths: The user's files or folders to read. Each is in the current folder under its base name,
            and the variable `input_paths` lists them as Paths.
        output_folder: A new folder of the user's, to keep the files that the code makes in its current
            folder. Without it, up to 4 MB of them come back in `files`, as `text` or `base64`.
    """
    if language != "python" and not re.fullmatch(_PYTHON, language.strip().lower()):
        raise SkillValidationError(
            f"code_execute runs only Python 3, not {language[:50]!r}. Rewrite the code in Python."
        )
    bridge, inputs = Bridge(context), input_paths or []
    program = Program(
        code,
        call_skill=bridge.call_skill,
        call_skill_async=bridge.call_skill_async,
        SkillError=SkillError,
        input_paths=list(inputs),
    )
    folder, pid = os.path.abspath(output_folder or "work"), os.getpid()
    links = enter(folder, inputs)
    value = failure = None
    with Streams() as streams:
        try:
            value = plain(program.run())
        except BaseException as error:
            failure = None if isinstance(error, SystemExit) and error.code in (0, None) else error
        if os.getpid() != pid:  # The code forked, and only its first process gives the result.
            streams.flush()
            os._exit(bool(failure))
        if failure is None:
            program.finish(made_files=os.path.isdir(folder) and bool(os.listdir(folder)))
    stdout, stderr = streams.stdout.text(), streams.stderr.text()
    if failure is not None:
        raise explain(failure, stdout, stderr)
    files = files_made(folder, links, inputs, with_contents=output_folder is None)
    return {"stdout": stdout, "stderr": stderr, "value": value, "files": files}


_SIGNATURE = code_execute.signature  # Read now, or each fresh worker would read the hints again.
