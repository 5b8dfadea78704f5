"""Install exactly the skills and package versions that skillyard.lock pins. It works offline once cached.

A skill that you have edited is left alone, and the exit code is then 1. Nothing is granted.
"""

from argparse import ArgumentParser, Namespace

from skillyard.cli import output
from skillyard.cli.projects import add_project_options, forget, installer_for, report
from skillyard.cli.setting_up import add_build_option
from skillyard.cli.startup import config_from
from skillyard.loaders.dependencies import packages_folder
from skillyard.loaders.dependencies.pack import PackDependencies
from skillyard.loaders.installing.lock import read_lock
from skillyard.skills.errors import SkillError, SkillNotFoundError


def add_arguments(parser: ArgumentParser) -> None:
    add_build_option(parser)
    add_project_options(parser)


def execute(args: Namespace) -> int:
    config = config_from(args)
    with installer_for(args, config) as installer:
        project = installer.project
        if not project.lock_file.exists():
            raise SkillNotFoundError(f"There is no {project.lock_file}. `skillyard add` makes one.")
        outcome = installer.sync()
    forget(outcome.vacated, config)
    code, state = report(outcome, project, args.json), packages_folder(config)
    for name, locked in read_lock(project.lock_file).skills.items():
        if locked.packages and name not in outcome.edited:
            try:
                PackDependencies(project.folder_of(name), state, output.note).restore(
                    locked.packages, args.build
                )
            except SkillError as error:
                output.note(f"{error.code}: The packages of {name} are not installed. {error.message}")
                code = error.exit_code
    return code
