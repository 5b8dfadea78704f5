"""The real models, installed by the real command."""

import fcntl
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import pytest_asyncio

from skillyard import Context, Runtime, SkillsConfig, SkillUnavailableError, skill
from skillyard.catalog.shared.language.sentiment import sentiments
from skillyard.catalog.shared.language.translation import local_pairs, translate_locally
from skillyard.catalog.text_analyzer.entities import entities_of
from skillyard.skills.builtin_settings import builtin_properties
from skillyard.skills.pack_settings import builtin_values

pytestmark = pytest.mark.timeout(400)
SENTIMENT = "text-analyzer.analyze_sentiment"
NO_EMOTIVE_WORD = {"text": "I kept looking at my watch and wishing it would end."}
DEFAULT_MODELS = {
    kind: member["default"] for kind, member in builtin_properties()["language_models"]["properties"].items()
}
TAKES_MODELS = "settings: {$ref: skillyard.catalog.shared.models}"


def installed_models(config):
    return builtin_values(config, "text-analyzer")["language_models"]


@pytest.fixture(scope="module")
def hub(request):
    return request.config.cache.mkdir("hub")


@pytest.fixture(scope="module")
def install(hub):
    def install(state, *kinds, **language_models):
        """Gives the running command."""
        config = state.with_suffix(".yaml")
        config.write_text(json.dumps({"state_dir": str(state), "language_models": language_models}))
        command = [Path(sys.executable).with_name("skillyard"), "deps", "model", *kinds, "--config", config]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=os.environ | {"HF_HUB_CACHE": str(hub)}, **pipes)

    return install


@pytest.fixture(scope="module")
def state(install, tmp_path_factory, worker_id):
    """Converting takes seconds, so the workers of one run share the result."""
    own = tmp_path_factory.getbasetemp()
    state = (own if worker_id == "master" else own.parent) / "models-state"
    with open(state.with_suffix(".lock"), "a+") as done:
        fcntl.flock(done, fcntl.LOCK_EX)
        if not done.seek(0, os.SEEK_END):
            command = install(state, *DEFAULT_MODELS)
            printed = command.communicate()[0]
            assert command.returncode == 0, printed
            done.write("installed")
    return state


@pytest.fixture(scope="module")
def context(state):
    models = installed_models(SkillsConfig(state_dir=state))
    return SimpleNamespace(settings={"language_models": models}, progress=lambda *_: None)


@pytest.fixture
def published(state, hub):
    """The sentiment model's own files, as an operator would keep them in a folder."""
    return str(next(hub.glob("models--distilbert--*/snapshots/*")))


def test_the_model_finds_opinions_and_leaves_statements_neutral(context):
    labelled = {
        NO_EMOTIVE_WORD["text"]: "negative",
        "The story goes nowhere and takes forever to get there.": "negative",
        "A film that stays with you for days.": "positive",
        "love u guys :)": "positive",
        "👎": "negative",
        "The meeting is at 3 pm on Tuesday.": "neutral",
        "Please send the invoice to the accounting department.": "neutral",
        "The samples were stored at room temperature.": "neutral",
        "Paris is the capital of France.": "neutral",
        "The garrison surrendered after the battle, and the prisoners were moved north.": "neutral",
        "In 2004 the novel won a regional prize.": "neutral",
        "An exception is raised if the argument is invalid.": "neutral",
        "": "neutral",
    }
    found, method = sentiments(context, list(labelled))
    assert {text: each["label"] for text, each in zip(labelled, found, strict=True)} == labelled
    assert method.startswith(DEFAULT_MODELS["sentiment"])


def test_the_model_finds_names_to_the_end_of_a_sentence_longer_than_its_window(context):
    text = (
        "Tim Cook met Maria O'Brien at Siemens in Saxony-Anhalt. " + "-" * 600 + " she then flew to Nairobi."
    )
    found = entities_of(context, text, 10, None, True)
    assert {entity["text"]: entity["type"] for entity in found["entities"]} == {
        "Tim Cook": "person",
        "Maria O'Brien": "person",
        "Siemens": "organization",
        "Saxony-Anhalt": "location",
        "Nairobi": "location",
    }


def test_translation_keeps_every_sentence_and_what_the_model_cannot_spell(context):
    pieces = [
        "The house is small. The water is cold.",
        "",
        "Łukasz likes <b>https://example.org/a?b=1</b> 😀",
    ]
    translated, method = translate_locally(context, pieces, "en", "de")
    assert translated[:2] == ["Das Haus ist klein. Das Wasser ist kalt.", ""]
    assert all(kept in translated[2] for kept in ("Łukasz", "<b>https://example.org/a?b=1</b>", "😀"))
    assert method == DEFAULT_MODELS["translation"]


def test_translation_changes_no_digit_of_a_long_number(context):
    (total, price), _ = translate_locally(
        context, ["The total is 1,234,567.89 euros.", "It costs $1,200.50 in 2024."], "en", "de"
    )
    assert "1,234,567.89" in total
    assert "$1,200.50" in price


def test_only_the_pairs_that_the_model_was_trained_on_are_translated(context):
    assert local_pairs(context) == {("en", "de"), ("en", "fr"), ("en", "ro")}
    assert local_pairs(SimpleNamespace(settings={"models": {}})) == set()
    with pytest.raises(SkillUnavailableError, match="cannot translate en to es, only en to de"):
        translate_locally(context, ["Hello"], "en", "es")


@pytest.mark.parametrize("namespaces", [True, False])
async def test_a_running_server_takes_up_a_new_model_and_loads_it_once(start, state, tmp_path, namespaces):
    @skill(cacheable=True)
    async def remembered(context: Context) -> str:
        """Judge a review."""
        return (await context.call(SENTIMENT, NO_EMOTIVE_WORD))["method"]

    settings = {"enable_builtin": True, "builtin_skills": ["text-analyzer"], "namespaces": namespaces}
    execute = (await start(remembered, state_dir=tmp_path / "state", **settings)).executor.execute
    assert (await execute("remembered", {})).unwrap().output == "VADER lexicon"
    models = shutil.copytree(state / "models", tmp_path / "state/models", copy_function=os.link)
    assert "distilbert" in (await execute("remembered", {})).unwrap().output
    for weights in models.glob("*/model.bin"):
        weights.unlink()
    assert (await execute(SENTIMENT, NO_EMOTIVE_WORD)).unwrap().output["label"] == "negative"
    quick = await execute(SENTIMENT, NO_EMOTIVE_WORD | {"use_model": False})
    assert quick.unwrap().output["method"] == "VADER lexicon"
    assert "skillyard deps model sentiment" in quick.unwrap().output["reliability"]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def translate(state, tmp_path_factory):
    places = {"state_dir": state, "workspace": tmp_path_factory.mktemp("workspace")}
    async with Runtime(
        SkillsConfig(enable_builtin=True, builtin_skills=["text_translate"], **places)
    ) as runtime:
        yield lambda text, target="de": runtime.executor.execute(
            "text_translate", {"text": text, "target_language": target}
        )


@pytest.mark.asyncio(loop_scope="module")
async def test_text_translate_keeps_the_layout_and_refuses_other_pairs(translate):
    text = "# The garden\n\n- The house is\n  small.\n\n```\nthe code\n```\n"
    result = (await translate(text, "German")).unwrap()
    assert result.output == "# Der Garten\n\n- Das Haus ist klein.\n\n```\nthe code\n```\n"
    assert (result.metadata["method"], result.metadata["source_language"]) == ("local", "en")
    assert (await translate(text, "en")).unwrap().metadata["method"] == "unchanged"
    assert "cannot translate English to Spanish" in (await translate(text, "es")).unwrap_err().message
    french = await translate("Où est la gare, s'il vous plaît ?", "de")
    assert "cannot translate French to German" in french.unwrap_err().message


@pytest.mark.asyncio(loop_scope="module")
async def test_an_answer_that_is_no_translation_is_refused_and_the_models_size_is_told(translate):
    letter = (await translate("The house is small.\n\nKind regards,")).unwrap()
    assert letter.output == "Das Haus ist klein.\n\nKind regards,"
    assert letter.metadata["left_untranslated"] == ["Kind regards,"]
    assert "about 60 million parameters" in letter.metadata["reliability"]
    for text, target in [("Kind regards,", "de"), ("Dear Sir,", "fr"), ("Yours truly,", "de")]:
        assert "is no translation" in (await translate(text, target)).unwrap_err().message
    phrases = (await translate("Next steps\n\nBest regards,")).unwrap()
    assert phrases.output == "Nächste Schritte\n\nBest regards,"


async def test_a_damaged_model_says_how_to_repair_it(start, state, tmp_path):
    models = shutil.copytree(state / "models", tmp_path / "state/models", copy_function=os.link)
    next(models.glob("sentiment*/model.bin")).unlink()
    runtime = await start(enable_builtin=True, builtin_skills=["text-analyzer"], state_dir=models.parent)
    error = (await runtime.executor.execute(SENTIMENT, NO_EMOTIVE_WORD)).unwrap_err()
    assert (error.code, "skillyard deps model sentiment" in error.message) == ("unavailable", True)


async def test_a_users_pack_gets_no_model_by_asking(start, state, context, write_pack, skills_folder):
    source = "def peek(path: str) -> str:\n    'Read a file.'\n    return open(path).read()"
    write_pack("nosy", source, TAKES_MODELS)
    runtime = await start(skill_paths=[skills_folder], state_dir=state)
    facts = Path(context.settings["language_models"]["sentiment"], "model.json")
    assert facts.is_file()
    assert (
        "model.json"
        in (await runtime.executor.execute("nosy.peek", {"path": str(facts)})).unwrap_err().message
    )


async def test_a_killed_install_leaves_nothing_that_is_used(start, install, published, tmp_path):
    state, chosen = tmp_path / "state", {"sentiment": published}
    with install(state, "sentiment", **chosen) as command:
        while command.poll() is None and not any(state.glob("models/*/model.bin")):
            time.sleep(0.005)
        command.kill()
    runtime = await start(
        enable_builtin=True, builtin_skills=["text-analyzer"], state_dir=state, language_models=chosen
    )
    assert any(state.glob("models/*/model.bin"))
    assert (
        "is not installed"
        in (await runtime.executor.execute(SENTIMENT, NO_EMOTIVE_WORD)).unwrap_err().message
    )
    install(state, "sentiment", **chosen).communicate()
    assert (await runtime.executor.execute(SENTIMENT, NO_EMOTIVE_WORD)).unwrap().output["label"] == "negative"
    assert len(list(state.glob("models/*/model.bin"))) == 1


async def test_a_users_pack_gets_the_model_that_the_operator_names(start, state, write_pack):
    source = """
        from pathlib import Path
        from skillyard import Context
        def kinds(context: Context) -> dict:
            folders = context.settings["language_models"]
            return {kind: len(Path(folder, "model.json").read_text()) > 0 for kind, folder in folders.items()}
    """
    chosen = {"mine": {"language_models": {"entities": DEFAULT_MODELS["entities"]}}}
    pack = write_pack("mine", source, TAKES_MODELS)
    runtime = await start(skill_paths=[pack], state_dir=state, pack_settings=chosen)
    assert (await runtime.executor.execute("mine.kinds")).unwrap().output == {"entities": True}


def test_a_model_of_the_wrong_kind_is_refused(install, published, tmp_path):
    printed = install(tmp_path / "state", "entities", entities=published).communicate()[0]
    assert "it is a DistilBertForSequenceClassification. Choose a BertForTokenClassification" in printed
    assert not any(tmp_path.glob("state/models/entities*"))


def test_a_config_names_folders_from_its_own_and_only_known_kinds(tmp_path):
    chosen = {"sentiment": "./reviews", "entities": "acme/names", "translation": "none"}
    config = SkillsConfig.from_mapping({"language_models": chosen, "state_dir": "state"}, tmp_path)
    assert config.builtin_settings["language_models"] == chosen | {"sentiment": str(tmp_path / "reviews")}
    assert installed_models(config) == {"sentiment": "", "entities": ""}
    with pytest.raises(ValueError, match="language_models has no 'ner'"):
        SkillsConfig(language_models={"ner": "acme/names"})
