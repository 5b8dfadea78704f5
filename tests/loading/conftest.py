import textwrap

import pytest


@pytest.fixture
def write_skill(skills_folder):
    """Writes a SKILL.md folder into `skills_folder`."""

    def write_skill(path, front_matter=None, files=None, body="Follow these steps."):
        folder = skills_folder / path
        head = front_matter or f"name: {folder.name}\ndescription: Helps with {folder.name}."
        everything = {"SKILL.md": f"---\n{head}\n---\n{body}\n"}
        everything |= {name: textwrap.dedent(text) for name, text in (files or {}).items()}
        for name, text in everything.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        return folder

    return write_skill


@pytest.fixture
def load(start, skills_folder):
    return lambda *skills, **settings: start(*skills, **{"skill_paths": [skills_folder], **settings})


@pytest.fixture
def call():
    """Gives a call's output, or its error."""

    async def call(runtime, name, /, **arguments):
        result = await runtime.executor.execute(name, arguments)
        return result.unwrap_err() if result.is_err() else result.unwrap().output

    return call
