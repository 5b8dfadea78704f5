"""`skillyard deps model`: downloads the search model, and installs those that packs' settings name."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from skillyard.cli import output
from skillyard.search import DEFAULT_MODEL, download_model
from skillyard.skills.builtin_settings import builtin_properties
from skillyard.skills.config import SkillsConfig
from skillyard.skills.config_variables import with_variables
from skillyard.skills.errors import SkillUnavailableError, SkillValidationError, did_you_mean
from skillyard.skills.model_store import NO_MODEL, installing_model, model_source
from skillyard.skills.settings_schema import holder_of, model_settings

_SEARCH = "search"


def download_models(config: SkillsConfig, kinds: list[str], as_json: bool) -> None:
    sources = _sources_by_kind(config)
    known = [_SEARCH, *sources]
    if unknown := next((kind for kind in kinds if kind not in known), None):
        raise SkillValidationError(
            f"There is no kind of model {unknown[:200]!r}.{did_you_mean(unknown, known)} The kinds are "
            f"{', '.join(known)}. The config chooses the model of each kind."
        )
    reports = []
    for kind in dict.fromkeys(kinds or [_SEARCH]):
        if kind == _SEARCH:
            models = iter([(config.search_model or DEFAULT_MODEL, download_model(config.search_model))])
        else:
            models = _install(config, kind, sources[kind])
        for name, folder in models:
            reports.append({"model": name, "folder": str(folder)})
            if not as_json:
                output.print_text(f"The {kind} model {name} is in {folder}.")
    if as_json:
        output.print_json(reports if kinds else reports[0])


def _sources_by_kind(config: SkillsConfig) -> dict[str, list[str]]:
    """The built-in packs' choice or default, and then what `pack_settings` chooses for single packs."""
    sources = {}
    for path, member in model_settings({"properties": builtin_properties()}):
        kind = path[-1]
        chosen = [holder_of(dict(config.builtin_settings), path).get(kind) or member["default"]]
        chosen += [holder_of(dict(values), path).get(kind) for values in config.pack_settings.values()]
        named = [source for source in map(with_variables, chosen) if isinstance(source, str)]
        sources[kind] = [*dict.fromkeys(model_source(source) for source in named if source != NO_MODEL)]
    return sources


def _install(config: SkillsConfig, kind: str, sources: list[str]) -> Iterator[tuple[str, Path]]:
    if not sources:
        raise SkillUnavailableError(f"The {kind} model is turned off. Remove its `none` from the config.")
    # By name: the catalogue depends on this package, not the other way round.
    install_model = import_module("skillyard.catalog.shared.models.install").install_model
    for source in sources:
        with installing_model(config.cache_home(), kind, source) as folder:
            install_model(kind, source, folder, output.note)
        yield source, folder
