"""From a call's arguments to keys. No message repeats an argument, which may be a misplaced secret."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from msgspec import Struct

from skillyard import SkillUnavailableError, SkillValidationError
from skillyard.catalog.backup_manager import age
from skillyard.toolkit.web.settings import read

_MAX_IDENTITY_BYTES = 1 << 16
_PUBLIC = "an age public key: age1 and 58 more characters, as `age-keygen -y` prints it"
_PRIVATE = "an age secret key without a passphrase: AGE-SECRET-KEY-1 and 58 more characters"


class _Named(Struct):
    identity: str = ""
    recipient: str = ""
    passphrase: str = ""


def lock_for(settings: Mapping[str, Any], name: str | None, recipient: str | None) -> age.Lock | None:
    if name is not None and recipient is not None:
        raise SkillValidationError("Pass key or recipient, not both.")
    if name is not None:
        first = _configured(settings, name)[0]
        return first.public_key() if isinstance(first, X25519PrivateKey) else first
    try:
        return None if recipient is None else age.parse_recipient(recipient)
    except ValueError:
        raise SkillValidationError(f"recipient is mistyped, or is not {_PUBLIC}.") from None


def keys_for(settings: Mapping[str, Any], name: str | None, identity_file: Path | None) -> list[age.Key]:
    keys: list[age.Key] = []
    for key in _configured(settings, name) if name is not None else ():
        if isinstance(key, X25519PublicKey):
            raise SkillValidationError(
                f"The key {name} is a public recipient, which cannot open a backup. Name a key that has the "
                "identity, or pass identity_file."
            )
        keys.append(key)
    if identity_file:
        try:
            with identity_file.open(encoding="utf-8-sig") as file:
                keys += age.parse_identities(file.read(_MAX_IDENTITY_BYTES))
        except (ValueError, IsADirectoryError):
            raise SkillValidationError(f"identity_file must be UTF-8 text that holds {_PRIVATE}.") from None
    return keys


def _configured(settings: Mapping[str, Any], name: str) -> list[age.Key | age.Lock]:
    known = settings.get("backup_keys", {})
    if name not in known:
        raise SkillValidationError(
            "key must be the name of an entry under backup_keys in the config, never the secret itself. "
            + (f"The names are: {', '.join(known)}." if known else "The config has none yet.")
        )
    where = f"backup_keys.{name}"
    entry = read(known[name], _Named, where)
    if len(known[name]) != 1 or not (entry.identity or entry.recipient or entry.passphrase):
        raise SkillUnavailableError(f"Give {where} in the config one of identity, recipient and passphrase.")
    try:
        if entry.identity:
            return [*age.parse_identities(entry.identity)]
        return [age.parse_recipient(entry.recipient) if entry.recipient else age.Passphrase(entry.passphrase)]
    except ValueError:
        wanted = _PRIVATE if entry.identity else _PUBLIC
        raise SkillUnavailableError(f"Mend {where} in the config: it must be {wanted}.") from None
