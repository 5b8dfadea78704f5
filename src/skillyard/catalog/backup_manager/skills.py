"""Backups as skills."""

from typing import Any

from skillyard import Context, DestinationPath, InPlacePath, InputPath, OutputPath, skill, skill_param
from skillyard.catalog.shared.results import list_of, object_with

_TEXT, _COUNT, _FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
_NAMED = object_with(path=_TEXT, reason=_TEXT)
_CONTENTS = dict.fromkeys(("files", "folders", "links", "bytes"), _COUNT)
_FILE = {"backup": _TEXT, "size": _COUNT, "encrypted": _FLAG}
_LABEL: dict[str, dict[str, Any]] = {
    **{key: {"type": ["string", "null"]} for key in ("source", "host", "created")},
    "exclude": {"type": ["array", "null"], "items": _TEXT},
    "format_version": {"type": ["integer", "null"]},
}
_SKIPPED = list_of(_NAMED, "Archives that are damaged, locked or another program's.")
_TAGS = ["files", "backup", "archive"]
_FORMATS = ["tar.zst", "tar.zst.age"]


@skill(
    tags=[*_TAGS, "compression", "encryption"],
    supported_formats=_FORMATS,
    examples=[
        "Back up this project",
        "Make an encrypted backup of my documents",
        "Save a compressed snapshot of a folder before I change it",
        "Archive the photos folder to the backup drive",
        "Zip up this folder as a .tar.zst archive",
        "Create a tarball of this directory without node_modules",
    ],
    output_schema=object_with(
        **_FILE,
        **_CONTENTS,
        left_out=list_of(_NAMED, "What is not in the backup, up to 10,000 entries. Tell the user."),
        left_out_count=_COUNT,
        changed=list_of(_NAMED, "Files whose copy may be wrong, up to 10,000. Tell the user."),
        changed_count=_COUNT,
        unmatched_exclude=list_of(_TEXT, "Patterns that left nothing out. Check them for a slip."),
    ),
)
@skill_param("exclude", maxItems=200)
def create_backup(
    source: InputPath,
    destination: DestinationPath,
    context: Context,
    exclude: list[str] | None = None,
    key: str | None = None,
    recipient: str | None = None,
) -> dict[str, Any]:
    """Back up a folder or a file as one compressed archive, which can be encrypted.

    Secrets such as .env are left out. The result names all that was.

    Args:
        source: The folder or file to back up.
        destination: A folder, new or existing, that gets a dated backup. Or a file that ends in .tar.zst.
        exclude: Names or patterns to leave out, such as node_modules, *.log or build/cache.
        key: To encrypt, the name of an entry under backup_keys in the config. Never the secret itself.
        recipient: Or an age public key (age1...) to encrypt to.
    """
    from skillyard.catalog.backup_manager.keys import lock_for
    from skillyard.catalog.backup_manager.packing import create

    return create(source, destination, exclude or [], lock_for(context.settings, key, recipient), context)


@skill(
    tags=[*_TAGS, "restore", "recovery"],
    supported_formats=_FORMATS,
    examples=[
        "Restore my backup to a new folder",
        "Recover the files that I deleted from yesterday's snapshot",
        "Decrypt and unpack this backup",
        "Extract a .tar.zst archive",
    ],
    output_schema=object_with(
        backup=_TEXT,
        destination=_TEXT,
        **_CONTENTS,
        not_restored=list_of(_NAMED, "What differs from the source, up to 10,000 entries."),
        not_restored_count=_COUNT,
    ),
)
def restore_backup(
    backup: InputPath,
    destination: OutputPath,
    context: Context,
    key: str | None = None,
    identity_file: InputPath | None = None,
) -> dict[str, Any]:
    """Restore a backup into a new or empty folder, whole or not at all.

    Args:
        backup: The backup file, or a folder of one source's backups, for the newest.
        destination: The new or empty folder that gets what the source held. For a backup of one file, it
            may be the file itself, which is replaced only with overwrite.
        key: If it is encrypted, the name of an entry under backup_keys in the config.
        identity_file: Or a file with its age secret key, as age-keygen writes it.
    """
    from skillyard.catalog.backup_manager.keys import keys_for
    from skillyard.catalog.backup_manager.shelf import chosen
    from skillyard.catalog.backup_manager.unpacking import restore

    keys = keys_for(context.settings, key, identity_file)
    return restore(chosen(backup, keys), destination, keys, context)


@skill(
    tags=_TAGS,
    supported_formats=_FORMATS,
    examples=["List my backups", "When was this folder last backed up?", "Which snapshots can I restore?"],
    output_schema=object_with(
        backups=list_of(object_with(**_FILE, **_LABEL), "Newest first."), skipped=_SKIPPED
    ),
    read_only=True,
    idempotent=True,
)
def list_backups(
    directory: InputPath, context: Context, key: str | None = None, identity_file: InputPath | None = None
) -> dict[str, Any]:
    """List the backups in a folder, newest first, each with its source, time and size.

    Args:
        directory: The folder that holds the backups.
        key: For encrypted ones, the name of an entry under backup_keys in the config.
        identity_file: Or a file with their age secret key.
    """
    from skillyard.catalog.backup_manager.keys import keys_for
    from skillyard.catalog.backup_manager.shelf import listing

    return listing(directory, keys_for(context.settings, key, identity_file))


@skill(
    tags=[*_TAGS, "integrity"],
    supported_formats=_FORMATS,
    examples=["Verify this backup", "Is my backup intact or corrupted?", "Test that a snapshot can be read"],
    output_schema=object_with(
        valid=_FLAG,
        **_FILE,
        **_LABEL,
        **_CONTENTS,
        gaps=list_of(_NAMED, "What it lacks or may hold wrongly, up to 10,000 entries."),
        gaps_count=_COUNT,
    ),
    read_only=True,
)
def verify_backup(
    backup: InputPath, context: Context, key: str | None = None, identity_file: InputPath | None = None
) -> dict[str, Any]:
    """Read a whole backup and check its checksum, without writing anything. A damaged one is an error.

    Args:
        backup: The backup file, or a folder of one source's backups, for the newest.
        key: If it is encrypted, the name of an entry under backup_keys in the config.
        identity_file: Or a file with its age secret key.
    """
    from skillyard.catalog.backup_manager.keys import keys_for
    from skillyard.catalog.backup_manager.shelf import chosen, verify

    keys = keys_for(context.settings, key, identity_file)
    return verify(chosen(backup, keys), keys, context)


@skill(
    tags=[*_TAGS, "retention", "cleanup"],
    supported_formats=_FORMATS,
    examples=[
        "Delete old backups and keep the last three",
        "Free space on the backup drive",
        "Rotate my snapshots",
    ],
    output_schema=object_with(
        dry_run=_FLAG,
        kept=list_of(_TEXT, "Newest first."),
        would_remove=list_of(_TEXT, "What dry_run=false would delete."),
        removed=list_of(_TEXT, "What was deleted."),
        bytes={**_COUNT, "description": "The size of either."},
        skipped=_SKIPPED,
    ),
)
@skill_param("keep", minimum=1)
def prune_backups(
    directory: InPlacePath,
    context: Context,
    keep: int = 5,
    source: InputPath | None = None,
    dry_run: bool = True,
    key: str | None = None,
    identity_file: InputPath | None = None,
) -> dict[str, Any]:
    """Delete old backups, keeping the newest good ones of each source. By default it only previews.

    Args:
        directory: The folder that holds the backups.
        keep: How many backups of each source to keep. Only those that pass verification count. An older
            one stays too if it has a file that these could not read.
        source: Prune only the backups of this folder or file.
        dry_run: Only say what would be deleted. Pass false to delete.
        key: For encrypted ones, the name of an entry under backup_keys in the config.
        identity_file: Or a file with their age secret key.
    """
    from skillyard.catalog.backup_manager.keys import keys_for
    from skillyard.catalog.backup_manager.shelf import prune

    return prune(directory, source, keep, dry_run, keys_for(context.settings, key, identity_file), context)
