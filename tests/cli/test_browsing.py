import pytest


@pytest.fixture(autouse=True)
def packs(write_pack):
    write_pack(
        "zoo",
        '''
        from typing import Literal
        from skillyard import InputPath, skill

        @skill(tags=["food"], capabilities=["feeding"], category="care", timeout_seconds=5)
        def feed(menu: InputPath, meal: Literal["hay", "fish"] = "hay", pens: list[int] | None = None):
            """Feed a walrus.

            Args:
                meal: What to serve.
            """

        @skill(permissions=["vet"], requires_network=True)
        def weigh():
            """Weigh a walrus
            on the\tscales."""
        ''',
    )


def test_a_piped_list_has_one_line_for_each_skill(cli):
    rows = dict(line.split("\t") for line in cli("list").out.splitlines())
    assert rows["zoo.weigh"] == "Weigh a walrus on the scales."
    assert list(rows) == [definition["name"] for definition in cli("list", "--json").json]


def test_list_and_show_give_the_same_definition_as_json(cli):
    shown = cli("show", "zoo.feed", "--json").json
    assert shown in cli("list", "--json").json
    assert (shown["description"], shown["pack"], shown["source"]) == ("Feed a walrus.", "zoo", "python")
    assert shown["parameters_schema"]["required"] == ["menu"]


def test_a_broken_pack_is_named_on_stderr_and_the_others_are_listed(cli, write_pack):
    write_pack("bad", "def (")
    done = cli("list", "--json")
    assert "The pack bad did not load" in done.err
    assert "zoo.feed" in [definition["name"] for definition in done.json]


def test_show_explains_each_parameter(cli):
    lines = cli("show", "zoo.feed").out.splitlines()
    assert "  skillyard run zoo.feed menu=..." in lines
    assert "menu\tpath to read\t(required)" in lines
    assert 'meal\tstring\tWhat to serve. (one of: hay, fish; default: "hay")' in lines
    assert "pens\tlist of integer\t" in lines


def test_show_lists_a_pack_and_suggests_a_name(cli):
    assert [definition["name"] for definition in cli("show", "zoo", "--json").json] == [
        "zoo.feed",
        "zoo.weigh",
    ]
    assert cli("show", "zoo.fed") == (
        3,
        "",
        "not_found: There is no skill 'zoo.fed'. Did you mean 'zoo.feed'?\n",
    )


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("summarize a csv file", "data-analyzer.analyze_csv_data"),
        ("average of a list of numbers", "data-analyzer.calculate_statistics"),
        ("get all links on a page", "web-scraper.scrape"),
        ("zip a folder", "backup-manager.create_backup"),
        ("query a csv with sql", "data-processor.query"),
    ],
)
def test_a_plain_request_finds_its_built_in_and_no_inner_half(cli, words, wanted):
    found = {definition["name"] for definition in cli("search", words, "-n", "3", "--json").json}
    assert wanted in found
    assert not found & {"data-processor.server_rows", "text-transformer.summarize_with_model"}


def test_search_puts_the_best_first(cli):
    assert cli("search", "weighing", "walrus", "-n", "1").out.partition("\t")[0] == "zoo.weigh"
    assert len(cli("search", "walrus", "-n", "1", "--json").json) == 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", {"zoo.feed", "zoo.weigh"}),
        ("--tag food", {"zoo.feed"}),
        ("--capability feeding", {"zoo.feed"}),
        ("--category care", {"zoo.feed"}),
        ("--network", {"zoo.weigh"}),
        ("--no-network", {"zoo.feed"}),
        ("--max-timeout 5", {"zoo.feed"}),
        ("--anonymous", {"zoo.feed"}),
        ("--user bob", {"zoo.feed"}),
        ("--user ada", {"zoo.feed", "zoo.weigh"}),
        ("--tag none", set()),
    ],
)
def test_search_filters(cli, workspace, options, expected):
    (workspace / "c.yaml").write_text("enable_builtin: false\nuser_permissions: {ada: [vet]}")
    found = cli("search", "walrus", "--json", "--config", "c.yaml", *options.split()).json
    assert {definition["name"] for definition in found} == expected


def test_show_names_the_scripts_of_a_skill_folder(cli, skills_folder):
    (scripts := skills_folder / "mail/scripts").mkdir(parents=True)
    (scripts.parent / "SKILL.md").write_text("---\nname: mail\ndescription: Sorts.\n---\nSort it.")
    (scripts / "sort.sh").write_text("#!/bin/sh\necho sorted")
    assert "also in this pack\tmail.sort\n" in cli("show", "mail").out
