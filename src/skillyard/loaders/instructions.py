"""The skill named as a SKILL.md folder: its instructions, and its bundled files on request."""

import asyncio
import base64
import os
from collections.abc import Callable
from itertools import islice
from typing import Any

from skillyard.loaders.bundled import Bundle, as_text, read_file
from skillyard.loaders.document import read_document, split
from skillyard.loaders.needs import UnmetNeeds
from skillyard.loaders.scan import PackFolder
from skillyard.sandbox.plugins import plugin_root
from skillyard.sandbox.workspace import Workspace
from skillyard.skills.base import Skill
from skillyard.skills.call import Call
from skillyard.skills.definition import SkillDefinition
from skillyard.skills.errors import SkillUnavailableError, SkillValidationError, did_you_mean
from skillyard.skills.reach import Reach, Rule

MAX_LISTED_FILES = 200
PARAMETERS = {
    "type": "object",
    "properties": {
        "file": {
            "type": "string",
            "maxLength": 4096,
            "description": "A bundled file to read. Leave it out to get the instructions and the file list.",
        }
    },
    "additionalProperties": False,
}
_PLACEHOLDERS = ("{baseDir}", "${CLAUDE_SKILL_DIR}")
_WITH_A_SHELL = (
    'Run its commands with workspace.shell and skill="{}". That starts in the workspace, and the files of '
    "the skill are in $SKILL_DIR, as in `python $SKILL_DIR/scripts/NAME.py`."
)
_PLUGIN_ROOT = "${CLAUDE_PLUGIN_ROOT}"


class InstructionSkill(Skill):
    def __init__(
        self,
        definition: SkillDefinition,
        folder: PackFolder,
        front_matter: dict[str, Any],
        workspace: Workspace,
        scripts: Callable[[], list[dict[str, str]]],
        has_shell: Callable[[], bool],
        unmet_needs: UnmetNeeds,
        body: str | None = None,
    ) -> None:
        """Without a `body`, it is read when it is needed, so that thousands of skills take little memory."""
        self.definition = definition
        self.front_matter = front_matter
        self._folder = folder
        self._workspace = workspace
        self._scripts = scripts
        self._has_shell = has_shell
        self._unmet_needs = unmet_needs
        self._body = body

    @property
    def instructions(self) -> str:  # type: ignore[override]
        try:
            return self._read_body()
        except SkillUnavailableError:
            return ""

    def reach(self, definition: SkillDefinition) -> Reach:
        return Reach(
            None, [Rule("Runs", "No code. It only reads the files of its own folder:", [self._folder.path])]
        )

    async def run(self, call: Call) -> dict[str, Any]:
        if name := call.arguments.get("file"):
            return await asyncio.to_thread(self._file, name)
        return await asyncio.to_thread(self._overview, self._scripts())

    def _overview(self, scripts: list[dict[str, str]]) -> dict[str, Any]:
        names = Bundle(self._folder.path, self._workspace).names()
        files = list(islice((name for name in names if name != self._folder.document), MAX_LISTED_FILES + 1))
        return {
            "name": self.definition.name,
            **self._how_to_run(scripts),
            "instructions": self._expand(self._read_body()) + self._unmet_needs.as_note(),
            "folder": self._folder.path,
            "front_matter": self.front_matter,
            "scripts": scripts,
            "files": files[:MAX_LISTED_FILES],
            "more_files": len(files) > MAX_LISTED_FILES,
        }

    def _how_to_run(self, scripts: list[dict[str, str]]) -> dict[str, str]:
        """Instructions are written for other hosts, so a model needs one line on this one."""
        if self._has_shell():
            return {"how_to_run": _WITH_A_SHELL.format(self.definition.name)}
        if scripts:
            return {
                "how_to_run": "There is no shell here. Call each script as the tool that `scripts` names."
            }
        return {}

    def _file(self, name: str) -> dict[str, Any]:
        bundle = Bundle(self._folder.path, self._workspace)
        path = bundle.locate(self._expand(name))
        if not os.path.isfile(path):
            nearest = did_you_mean(name, islice(bundle.names(), 10 * MAX_LISTED_FILES))
            fix = nearest or " Call it with no arguments to list its files."
            raise SkillValidationError(f"{self.definition.name} has no file {name!r}.{fix}")
        try:
            data = read_file(path)
        except ValueError as error:
            raise SkillValidationError(f"{name}: {error}") from error
        try:
            text = as_text(data)
        except ValueError:
            text = "\0"
        if "\0" in text or (data[:2].count(0) and text):
            return {"file": name, "encoding": "base64", "content": base64.b64encode(data).decode()}
        content = self._expand(text) if path.endswith(".md") else text
        return {"file": name, "encoding": "text", "content": content}

    def _read_body(self) -> str:
        try:
            return split(read_document(self._folder))[1] if self._body is None else self._body
        except ValueError as error:
            raise SkillUnavailableError(f"{self._folder.path}/{self._folder.document}: {error}") from error

    def _expand(self, text: str) -> str:
        for placeholder in _PLACEHOLDERS:
            text = text.replace(placeholder, self._folder.path)
        if _PLUGIN_ROOT in text:
            folder = self._folder.path
            # A skill that was copied out of its plugin still finds its own files.
            text = text.replace(f"{_PLUGIN_ROOT}/skills/{os.path.basename(folder)}/", f"{folder}/")
            text = text.replace(_PLUGIN_ROOT, plugin_root(folder) or folder)
        return text
