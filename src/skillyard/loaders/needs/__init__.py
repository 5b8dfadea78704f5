"""What a pack needs in order to work, read from its files without running any of them.

Every pack gets an `UnmetNeeds` at load, so this module imports the readers only when it is asked.
"""

import logging
from typing import TYPE_CHECKING

from skillyard.loaders.scan import PackFolder, pack_at
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import Pack
from skillyard.skills.errors import SkillError

if TYPE_CHECKING:
    from skillyard.loaders.needs.reader import Need
    from skillyard.loaders.needs.status import NeedStatus

logger = logging.getLogger("skillyard")


class UnmetNeeds:
    """Tells `show`, the console and a skill's instructions what one version of a pack lacks.

    The pack's files are read once. Whether each need is met is found afresh every time.
    """

    def __init__(self, folder: PackFolder, pack: Pack, config: SkillsConfig) -> None:
        self._folder, self._pack, self._config = folder, pack, config
        self._needs: list[Need] | None = None

    def now(self) -> "list[NeedStatus]":
        from skillyard.loaders.needs.reader import read_needs
        from skillyard.loaders.needs.status import statuses_of, unmet

        try:
            if self._needs is None:
                self._needs = [] if self._pack.builtin else read_needs(self._folder)
            return unmet(statuses_of(self._needs, self._folder.path, self._pack.id, self._config))
        except (SkillError, OSError) as error:
            logger.warning("The needs of %s are not known: %s", self._pack.id, error)
            return []

    def as_note(self) -> str:
        """For the end of the instructions, where a model reads it before it fails for the lack."""
        from skillyard.loaders.needs.status import in_words

        if not (sentences := in_words(self.now())):
            return ""
        heading = (
            "A note from Skillyard: parts of this skill may fail here until the user has done the following."
        )
        return "\n\n---\n" + "\n- ".join([heading, *sentences])


def unmet_needs_of(pack: Pack | None, config: SkillsConfig) -> "list[NeedStatus]":
    folder = pack_at(str(pack.folder)) if pack and pack.folder and not pack.builtin else None
    return UnmetNeeds(folder, pack, config).now() if pack and folder else []
