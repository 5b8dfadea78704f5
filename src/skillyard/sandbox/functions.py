"""Python functions that run in workers: those of a pack, and those that a host asks to have confined."""

import logging
import os
import sys
from dataclasses import replace
from functools import cached_property
from typing import Any

import msgspec

from skillyard.sandbox.backend import Program
from skillyard.sandbox.changes.calls import conclude
from skillyard.sandbox.gateway.granting import callers_grants
from skillyard.sandbox.messages import Answer, Code, Failure, Inspect, Invoke, Warm
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.reach import FRESH_PROCESS, reach_of_worker
from skillyard.sandbox.refusals import explained
from skillyard.sandbox.settings import with_settings
from skillyard.sandbox.spawner import INSPECTION
from skillyard.sandbox.system import importable_paths, library_folders
from skillyard.sandbox.workers import FunctionWorker, order_ids, ran_out_of_memory
from skillyard.skills import jsonvalue
from skillyard.skills.base import Skill
from skillyard.skills.builtin_settings import CATALOG_FOLDER
from skillyard.skills.call import Call
from skillyard.skills.definition import LIMIT_UNITS, SkillDefinition
from skillyard.skills.errors import (
    SkillError,
    SkillExecutionError,
    SkillLimitError,
    SkillUnavailableError,
    error_with_code,
)
from skillyard.skills.extras import how_to_add
from skillyard.skills.function import FunctionSkill
from skillyard.skills.pack_settings import PackSettings
from skillyard.skills.places import is_within, within_any
from skillyard.skills.reach import Reach, Rule

logger = logging.getLogger("skillyard")


class ConfinedFunction(Skill):
    bounds_own_output = True

    def __init__(
        self,
        pool: Pool,
        program: Program,
        function: str,
        definition: SkillDefinition,
        pack_settings: PackSettings | None = None,
    ) -> None:
        self.definition = definition
        self._pool = pool
        self.program = program
        self.function = function
        self.pack_settings = pack_settings

    @cached_property
    def settings(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(self.pack_settings.schema.properties) if self.pack_settings else ()

    def reach(self, definition: SkillDefinition) -> Reach:
        program, where, rules = self.program, FRESH_PROCESS, []
        if definition.sandbox_level == "basic" and not definition.uses_cache_folder:
            where = "a process that only the same pack and user reuse"
            where += ". A call that names a path gets a fresh one" if self._validator().names_paths else ""
        if self.pack_settings and (kinds := self.pack_settings.model_kinds):
            rules.append(Rule("Reads", "The local models that are installed for:", kinds))
        if self.pack_settings and (paths := self.pack_settings.read_paths):
            rules.append(Rule("Reads", "What its settings name:", paths))
        if not program.sealed:
            bound = "no more files or network than it has itself"
            if is_within(program.code.root, str(CATALOG_FOLDER)):
                bound = "their own access to files and the network"
            rules.append(Rule("Other skills", f"It may call them as the same user, with {bound}."))
        return reach_of_worker(self._pool.spawner, program, where, rules)

    async def run(self, call: Call) -> Any:
        name = call.definition.name
        writes = bool(call.grants and (call.grants.staging or call.grants.write or call.grants.cache))
        order = Invoke(
            next(order_ids),
            name,
            self.function,
            call.arguments,
            call.user_id,
            call.session_id,
            writes,
            call.definition.process_limit,
            str(call.cache_folder) if call.cache_folder else None,
        )
        order.waits_for_children = bool(call.grants and (call.grants.staging or call.grants.write))
        if self.program.sealed:
            call.sealed = True
        program = self.program
        if self.pack_settings:
            program = with_settings(program, self.pack_settings, call, order)
            if program.builtin and order.settings:
                self._pool.spawner.gateway.take_keys(call, self.pack_settings.schema.root, order.settings)
        return await _exchange(self._pool, program, call, order)


async def inspect_program(pool: Pool, program: Program, definition: SkillDefinition) -> Any:
    """What a worker says of the module's skills. The caller must check it like any other input."""
    # An import gets no network and no variables, and all inspections start from one interpreter.
    limits = pool.config.limits_for(program.pack)
    bare = replace(
        definition,
        requires_network=False,
        runs_programs=False,
        environment=[],
        sandbox_level="strict",
        **limits,
    )
    return await _exchange(
        pool,
        replace(program, warm_group=INSPECTION),
        Call(bare, {}, workspace=pool.spawner.workspace),
        Inspect(next(order_ids)),
    )


async def _exchange(pool: Pool, program: Program, call: Call, order: Inspect | Invoke) -> Any:
    definition, grants = call.definition, call.grants
    reusable = definition.sandbox_level == "basic" and grants is None
    # A connection that one caller's grants have opened must not serve another.
    callers = definition.requires_network and tuple(callers_grants(pool.spawner.gateway.grants, call))
    key = reusable and (program, call.user_id, callers, *_confinement_of(definition))
    worker = pool.take_idle(key) if reusable else None
    if not isinstance(worker, FunctionWorker):
        worker = await pool.fresh(FunctionWorker, program, call, spare=not (grants or reusable))
    process = worker.process
    try:
        answer = await worker.ask(call, order)
    except BaseException as error:
        pool.drop(worker)
        refusal = (await process.stop()).refusal
        await conclude(process, call, roll_back=not isinstance(error, SkillExecutionError))
        if refusal and isinstance(error, SkillError):
            raise SkillLimitError(f"{definition.name}: {refusal}") from None
        raise
    usage, failure = answer.usage, answer.failure
    exceeded = "scratch_limit_mb" if usage.scratch_mb > definition.scratch_limit_mb else ""
    # A scratch folder that is filling up would fail a later call, which had no part in that.
    worn = worker.spent or usage.must_end or usage.scratch_mb > definition.scratch_limit_mb / 4
    if reusable and not worn and not (failure and failure.limit):
        pool.keep(key, worker)
    else:
        process.dismiss()
        pool.drop(worker)
        if usage.must_end or (isinstance(order, Invoke) and order.writes_files):
            ended = await process.stop()
            exceeded = ended.exceeded or exceeded
            await conclude(process, call, roll_back=bool(exceeded or (failure and failure.limit)))
            if ended.refusal:
                raise SkillLimitError(f"{definition.name}: {ended.refusal}")
    if answer.loaded and isinstance(order, Invoke):
        process.report_loaded(answer.loaded)
    elif answer.loaded and program.builtin:
        # The next inspection needs the same libraries, and none of this pack's files.
        process.report_loaded(Warm(answer.loaded.modules, []))
    if exceeded:
        raise definition.exceeded(exceeded)
    if failure:
        failure = msgspec.structs.replace(failure, traceback=process.link.hide(failure.traceback))
        if failure.code == "failed" and ran_out_of_memory(call):
            raise definition.exceeded("memory_limit_mb")
        raise explained(error_for(failure, definition, program), call, process)
    return _output_of(answer, call, process.confined)


def _confinement_of(definition: SkillDefinition) -> tuple[object, ...]:
    limits = definition.memory_limit_mb, definition.process_limit, definition.scratch_limit_mb
    return (
        *limits,
        definition.file_limit_mb,
        definition.requires_network,
        definition.runs_programs,
        *definition.environment,
    )


def _output_of(answer: Answer, call: Call, confined: bool) -> Any:
    call.peak_memory_mb = answer.usage.peak_memory_mb
    call.metadata |= answer.metadata
    if not confined:
        call.metadata["confined"] = False
    try:
        return jsonvalue.decode(answer.output)
    except (ValueError, RecursionError) as error:
        raise SkillExecutionError(
            f"{call.definition.name} returned JSON that cannot be read: {error}."
        ) from error


def error_for(failure: Failure, definition: SkillDefinition, program: Program) -> SkillError:
    if failure.traceback:
        logger.debug("%s failed:\n%s", definition.name, failure.traceback)
    if failure.limit in LIMIT_UNITS:
        return definition.exceeded(failure.limit)
    if failure.missing_module:
        module = failure.missing_module[:100]
        if program.extra:
            fix = how_to_add(program.extra)
        elif definition.is_hosts_own:
            fix = "Install it in the environment of the host program."
        else:
            fix = how_to_install(program.pack)
        return SkillUnavailableError(
            f"{definition.name} needs the module {module!r}, which is not installed. {fix}"
        )
    return error_with_code(failure.code, failure.message, failure.retryable, failure.metadata)


def how_to_install(pack: str) -> str:
    return (
        f"`skillyard setup {pack}` finds and installs its packages. `skillyard deps install {pack}` installs "
        f"only those that it declares, and `skillyard deps add {pack} PACKAGE` any other."
    )


class HostFunctions:
    """Confines functions that the host program registers. A worker imports each one by name."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._programs: dict[str, Program] = {}

    def confine(self, skill: Skill) -> Skill:
        function = skill.function if isinstance(skill, FunctionSkill) else None
        module_name, name = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
        module = sys.modules.get(module_name)
        found = getattr(module, name, None)
        file = getattr(module, "__file__", None)
        importable = found.function if isinstance(found, FunctionSkill) else found
        if not file or module_name == "__main__" or importable is not function:
            raise ValueError(
                f"{skill.definition.name} cannot run confined, because a worker could not import it. Define "
                "it as a function at the top level of a module other than the main script."
            )
        if module_name not in self._programs:
            self._programs[module_name] = _program_for(module_name, os.path.realpath(file))
        return ConfinedFunction(self._pool, self._programs[module_name], name, skill.definition)


def _program_for(module_name: str, file: str) -> Program:
    root = file.removesuffix("/__init__.py")
    for _ in module_name.split("."):
        root = os.path.dirname(root)
    top = os.path.join(root, module_name.partition(".")[0]) if "." in module_name else file
    readable = () if within_any(root, library_folders()) else (top, *importable_paths(root))
    return Program(module_name, Code(root, module_name), readable)
