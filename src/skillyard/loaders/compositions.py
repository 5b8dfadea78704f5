"""The compositions that a pack.yaml declares."""

from collections.abc import Callable
from functools import partial
from typing import Any

from skillyard.compose.base import ComposedSkill, Composition
from skillyard.compose.branches import ParallelSkills, SkillRouter
from skillyard.compose.sequences import SkillChain, SkillPipeline
from skillyard.core.registry import SkillRegistry
from skillyard.loaders.manifest import MANIFEST, CompositionSettings, Manifest, PackError, StepSettings
from skillyard.skills import jsonvalue
from skillyard.skills.base import Skill
from skillyard.skills.coercion import Expected, coerce
from skillyard.skills.definition import Pack, SkillDefinition
from skillyard.skills.errors import SkillError

_ONLY_IN = {"rename": "chain", "when": "router"}


def load_compositions(
    pack: Pack, manifest: Manifest, own: dict[str, Skill], registry: SkillRegistry
) -> list[Skill]:
    """`own` has the pack's other skills, by the short names that its steps can use."""

    def full_name(name: str) -> str:
        return (
            f"{pack.id}.{name}"
            if name != pack.id and (name in own or name in manifest.compositions)
            else name
        )

    # Other packs may load later or change, so only these and built-ins shape a composition.
    known = SkillRegistry(registry.config)
    known.add_pack(pack, own.values())
    skills: list[Skill] = []
    for name, settings in manifest.compositions.items():
        try:
            composition = _composition(settings, full_name)
            composition.check()
            fields = settings.apply_to({"description": pack.description} | manifest.definition_fields())
            fields = _from_steps(composition, known, registry) | fields
            fields.setdefault("parameters_schema", {"type": "object", "additionalProperties": True})
            # It has no code to confine. The level is what bounds its steps by its own paths and network.
            fields |= {
                "pack": pack.id,
                "source": pack.source,
                "version": pack.version,
                "sandbox_level": "basic",
            }
            skills.append(
                ComposedSkill(composition, registry, SkillDefinition(f"{pack.id}.{name}", **fields))
            )
            known.register(skills[-1])
        except (SkillError, ValueError) as error:
            raise PackError(f"{pack.folder}/{MANIFEST}: the composition {name}: {error}") from error
    return skills


def _from_steps(composition: Composition, known: SkillRegistry, registry: SkillRegistry) -> dict[str, Any]:
    for name in composition.skill_names:
        if known.get(name):
            continue
        found = registry.get(name)
        if not (found and (pack := registry.packs.get(found.definition.pack or "")) and pack.builtin):
            return {}
        known.register(registry.lookup(name).skill)
    return composition.fields_from_steps(known)


def _composition(settings: CompositionSettings, full_name: Callable[[str], str]) -> Composition:
    stated = settings.stated("pipeline", "chain", "parallel", "router")
    if len(stated) != 1:
        raise ValueError("give it exactly one of `pipeline`, `chain`, `parallel` and `router`.")
    [(kind, written)] = stated.items()
    if settings.fallback and kind != "router":
        raise ValueError("only a router has a `fallback`.")
    pipeline, chain, parallel = SkillPipeline(), SkillChain(), ParallelSkills()
    router = SkillRouter(settings.fallback and full_name(settings.fallback))
    for step in (StepSettings(skill=each) if isinstance(each, str) else each for each in written):
        for key in step.stated(*_ONLY_IN):
            if _ONLY_IN[key] != kind:
                raise ValueError(f"only a step of a {_ONLY_IN[key]} has `{key}`.")
        # As JSON, since YAML reads a date as a date, and only until the pack's header is remembered.
        name, params = full_name(step.skill), jsonvalue.plain(step.params)
        if kind == "pipeline":
            pipeline.add_stage(name, step.output_key, params=params)
        elif kind == "chain":
            chain.add_step(name, step.rename, params=params, id=step.output_key)
        elif kind == "parallel":
            parallel.add_skill(name, step.output_key or step.skill, params=params)
        elif not step.when or step.output_key:
            raise ValueError(
                f"the route to {step.skill} takes `skill`, `params` and a `when`, such as {{kind: pdf}}."
            )
        else:
            router.add_route(name, partial(_matches, jsonvalue.plain(step.when)), params=params)
    return {"pipeline": pipeline, "chain": chain, "parallel": parallel, "router": router}[kind]


def _matches(when: dict[str, Any], params: dict[str, Any]) -> bool:
    for key, wanted in when.items():
        choices = wanted if isinstance(wanted, list) else [wanted]
        # An undeclared argument from a command line or a query string is still text.
        if coerce(params.get(key), Expected.of({"enum": choices})) not in choices:
            return False
    return True
