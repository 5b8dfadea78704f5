import pytest

from skillyard.loaders.check import check_path

GOOD = "name: mail\ndescription: Sorts mail."


@pytest.fixture
async def check(start, skills_folder):
    runtime = await start()

    async def check(path=skills_folder):
        findings = await check_path(path, runtime)
        assert not runtime.registry.packs
        return [(finding.severity, finding.file.name, finding.message) for finding in findings]

    return check


async def test_sound_packs_have_no_findings(write_skill, write_pack, check):
    folder = write_skill("mail", GOOD, {"scripts/a.py": "print(1)"}, "[a](scripts/a.py) `[b](scripts/b.py)`")
    write_pack("sums", 'def one():\n    "Give one."')
    assert await check() == await check(folder) == await check(folder / "SKILL.md") == []


@pytest.mark.parametrize(
    ("front_matter", "severity", "words"),
    [
        ("name: mail\ndescription: Use when: mail piles up", "warning", "Quote it"),
        ("name: mail\ndescription: Closes ticket #4 and more", "warning", "cuts the description"),
        ("name: mail\ndescription: " + "x" * 1100, "error", "1,100 characters. Shorten it to 1,024"),
        ("name: mail", "error", "no description"),
        ("description: x", "error", "no name"),
        ("name: post\ndescription: x", "error", "differs from the folder's"),
        (GOOD + "\nlicence: MIT", "error", "Did you mean 'license'"),
        (GOOD + "\ntags: [a]", "error", "Move it under `metadata`"),
        (GOOD + "\ncompatibility: [a]", "error", "must be text"),
        (GOOD + "\nallowed-tools: [a]", "warning", "with spaces"),
        (GOOD + "\nmetadata: {a: [b]}", "warning", "map keys to text"),
        (GOOD + "\nmetadata:\n\ta: b", "error", "spaces, not tabs"),
        (GOOD + "\n- x", "error", "Line 4 is not valid YAML"),
    ],
)
async def test_each_slip_in_front_matter_is_one_finding(write_skill, check, front_matter, severity, words):
    write_skill("mail", front_matter)
    [finding] = await check()
    assert finding[:2] == (severity, "SKILL.md")
    assert words in finding[2]


@pytest.mark.parametrize("name", ["Mail-Box", "mail_box", "mail--box", "-mail-box"])
async def test_an_illegal_name_is_given_with_a_legal_one(write_skill, check, name):
    write_skill(name)
    [(_, _, message)] = await check()
    assert "`name: mail-box`" in message


async def test_a_missing_file_a_bad_script_and_a_shared_name_are_found(write_skill, check):
    write_skill("mail", GOOD, {"a.py": "\ndef ("}, "[a](references/a.md)")
    write_skill("old/mail", GOOD)
    link, script, name = await check()
    assert "references/a.md" in link[2]
    assert (script[:2], script[2][:6]) == (("error", "a.py"), "Line 2")
    assert "also named mail" in name[2]


@pytest.mark.parametrize(
    ("source", "manifest", "file", "words"),
    [
        ("def one(): ...", "timeout: 3", "pack.yaml", "belongs under `execution`"),
        ("def one(): ...", "version:\xa01\ntags: [a]", "pack.yaml", "no-break space"),
        ("def one(): ...", "```", "pack.yaml", "Remove the lines"),
        ("raise KeyError('boom')", "", "tools.py", "boom"),
        ("VALUE = 1", "", "tools.py", "no public function"),
        ("def one(): ...", "", "pack.yaml", "Give it a docstring"),
        ("def one(): 'One.'", "default_skill: two", "pack.yaml", "sums.one"),
        ("def one(a): 'One.'", "skills: {one: {parameters: {a: {type: wrong}}}}", "pack.yaml", "not valid"),
    ],
)
async def test_a_python_pack_is_checked_by_loading_it(write_pack, check, source, manifest, file, words):
    write_pack("sums", source, manifest)
    [finding] = await check()
    assert finding[1] == file
    assert words in finding[2]


async def test_a_path_with_no_pack_is_an_error(check, skills_folder):
    assert "holds no pack" in (await check())[0][2]
    assert "not a folder" in (await check(skills_folder / "absent"))[0][2]


async def test_a_step_that_names_no_skill_is_reported(write_skill, write_pack, check):
    write_skill("mail", GOOD)
    flow = "compositions: {go: {description: Go., chain: [count, mail, cuont]}}"
    write_pack("sums", 'def count():\n    "Give one."', flow)
    message = "sums.go has the step 'cuont', which is no skill here. Did you mean 'count'?"
    assert await check() == [("warning", "pack.yaml", message)]


async def test_scripts_that_their_interpreter_would_misread_are_errors(write_skill, check):
    folder = write_skill("mail", GOOD, {"a.py": "print(1)\0", "c.sh": "echo 1"})
    (folder / "b.sh").write_bytes(b"echo 1\r\n")
    python, shell = await check()
    assert python[2].startswith("It is not valid Python")
    assert (*shell[:2], shell[2].startswith("It has Windows line ends")) == ("error", "b.sh", True)
