"""The age format (c2sp.org/age) as streams. Python's bindings to age cannot stream under a passphrase."""

import hmac
import io
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

MAGIC = b"age-encryption.org/v1\n"
WORK_FACTOR = 18
"""As the age command uses. scrypt takes 2 to this power kilobytes."""
MAX_WORK_FACTOR = 20

_CHUNK, _TAG = 1 << 16, 16
_MAX_HEADER = 1 << 18
_STANZA = rb"-> ([!-~]+(?: [!-~]+)*)\n((?:[A-Za-z0-9+/]{64}\n)*[A-Za-z0-9+/]{0,63})\n"
_HEADER = re.compile(rb"(%b(?:%b)+---) (?P<mac>[A-Za-z0-9+/]{43})\n" % (re.escape(MAGIC), _STANZA))
_BECH32_DIGITS = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"
_BECH32_GENERATORS = (0x3B6A57B2, 0x26508E6D, 0x1EA119FA, 0x3D4233DD, 0x2A1462B3)


class AgeError(Exception):
    """The file breaks the format, or was changed."""


class WrongKeyError(Exception):
    pass


@dataclass(frozen=True)
class Passphrase:
    text: str = field(repr=False)

    def cipher(self, salt: bytes, work_factor: int) -> ChaCha20Poly1305:
        derivation = Scrypt(b"age-encryption.org/v1/scrypt" + salt, 32, 1 << work_factor, r=8, p=1)
        return ChaCha20Poly1305(derivation.derive(self.text.encode()))


Lock = Passphrase | X25519PublicKey
Key = Passphrase | X25519PrivateKey


def parse_recipient(text: str) -> X25519PublicKey:
    return X25519PublicKey.from_public_bytes(_bech32(text.strip(), "age"))


def parse_identities(text: str) -> list[X25519PrivateKey]:
    """One key, or a whole file as age-keygen writes it."""
    lines = [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]
    return [X25519PrivateKey.from_private_bytes(_bech32(line, "age-secret-key-")) for line in lines or [""]]


class Encryptor:
    """Writes an age file as its data arrives. Without `finish`, the file reads as cut short."""

    def __init__(self, file: BinaryIO, lock: Lock) -> None:
        file_key, nonce = os.urandom(16), os.urandom(16)
        if isinstance(lock, Passphrase):
            salt = os.urandom(16)
            arguments, cipher = b"scrypt %b %d" % (_encode(salt), WORK_FACTOR), lock.cipher(salt, WORK_FACTOR)
        else:
            ephemeral = X25519PrivateKey.generate()
            share = ephemeral.public_key().public_bytes_raw()
            arguments = b"X25519 " + _encode(share)
            cipher = _x25519_cipher(ephemeral.exchange(lock), share, lock)
        header = b"%b-> %b\n%b\n---" % (MAGIC, arguments, _encode(cipher.encrypt(bytes(12), file_key, None)))
        file.write(b"%b %b\n%b" % (header, _encode(_mac(file_key, header)), nonce))
        self._file, self._cipher = file, ChaCha20Poly1305(_derive(file_key, nonce, b"payload"))
        self._waiting, self._count = b"", 0

    def write(self, data: bytes) -> None:
        rest = memoryview(self._waiting + data)
        while len(rest) > _CHUNK:  # A full chunk waits too, since it may prove to be the last.
            self._seal(rest[:_CHUNK], last=False)
            rest = rest[_CHUNK:]
        self._waiting = bytes(rest)

    def finish(self) -> None:
        self._seal(self._waiting, last=True)

    def _seal(self, chunk: bytes | memoryview, last: bool) -> None:
        self._file.write(self._cipher.encrypt(_nonce(self._count, last), chunk, None))
        self._count += 1


class Decryptor(io.RawIOBase):
    """Gives only what it has authenticated, and ends only after the chunk that was sealed as the last."""

    def __init__(self, file: BinaryIO, keys: Sequence[Key]) -> None:
        header = _HEADER.match(file.read(_MAX_HEADER))
        if not header:
            raise AgeError("its age header cannot be read")
        try:
            mac, file_key = _decode(header["mac"]), _unwrap(re.findall(_STANZA, header[1]), keys)
        except ValueError:
            raise AgeError("its age header is malformed") from None
        if not hmac.compare_digest(_mac(file_key, header[1]), mac):
            raise AgeError("its age header was changed")
        file.seek(header.end())
        if len(nonce := file.read(16)) < 16:
            raise AgeError("it is cut short")
        self._chunks = _chunks(file, ChaCha20Poly1305(_derive(file_key, nonce, b"payload")))
        self._rest = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or next(self._chunks, b"")
        given, self._rest = self._rest[: len(buffer)], self._rest[len(buffer) :]
        buffer[: len(given)] = given
        return len(given)


def _chunks(file: BinaryIO, cipher: ChaCha20Poly1305) -> Iterator[bytes]:
    count, sealed, last = 0, file.read(_CHUNK + _TAG), False
    while not last:
        last = not (following := file.read(_CHUNK + _TAG))
        if count and len(sealed) == _TAG:
            raise AgeError("its encrypted content ends in an empty chunk")
        try:
            yield cipher.decrypt(_nonce(count, last), sealed, None)
        except InvalidTag:
            raise AgeError("its encrypted content was changed or cut short") from None
        count, sealed = count + 1, following


def _unwrap(stanzas: list[tuple[bytes, bytes]], keys: Sequence[Key]) -> bytes:
    bodies = [_decode(body.replace(b"\n", b"")) for _, body in stanzas]
    for (arguments, _), body in zip(stanzas, bodies, strict=True):
        for key in keys:
            if cipher := _cipher_for(arguments.split(), key, alone=len(stanzas) == 1):
                if len(body) != 32:
                    raise ValueError
                with suppress(InvalidTag):
                    return cipher.decrypt(bytes(12), body, None)
    raise WrongKeyError


def _cipher_for(arguments: list[bytes], key: Key, alone: bool) -> ChaCha20Poly1305 | None:
    if arguments[0] == b"X25519" and isinstance(key, X25519PrivateKey):
        _, encoded = arguments
        share = _decode(encoded, 32)
        return _x25519_cipher(key.exchange(X25519PublicKey.from_public_bytes(share)), share, key.public_key())
    if arguments[0] == b"scrypt" and isinstance(key, Passphrase):
        _, salt, factor = arguments
        if not (alone and re.fullmatch(rb"[1-9]\d?", factor)):
            raise ValueError
        if int(factor) > MAX_WORK_FACTOR:
            raise AgeError("its passphrase would take over 1 GB of memory to check, so try the age command")
        return key.cipher(_decode(salt, 16), int(factor))
    return None


def _x25519_cipher(shared: bytes, share: bytes, recipient: X25519PublicKey) -> ChaCha20Poly1305:
    salt = share + recipient.public_bytes_raw()
    return ChaCha20Poly1305(_derive(shared, salt, b"age-encryption.org/v1/X25519"))


def _derive(secret: bytes, salt: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), 32, salt, purpose).derive(secret)


def _mac(file_key: bytes, header: bytes) -> bytes:
    return hmac.digest(_derive(file_key, b"", b"header"), header, "sha256")


def _nonce(count: int, last: bool) -> bytes:
    return (count << 8 | last).to_bytes(12)


def _encode(data: bytes) -> bytes:
    return b64encode(data).rstrip(b"=")


def _decode(text: bytes, size: int | None = None) -> bytes:
    data = b64decode(text + b"==")
    if size not in (None, len(data)) or _encode(data) != text:
        raise ValueError
    return data


def _bech32(text: str, prefix: str) -> bytes:
    """A 32-byte key. The checksum matters: a backup to a mistyped recipient could never be opened."""
    match = re.fullmatch(f"{prefix}1([{_BECH32_DIGITS}]{{58}})", text.lower())
    digits = [_BECH32_DIGITS.index(digit) for digit in match[1]] if match else []
    check = 1
    for value in (*(ord(c) >> 5 for c in prefix), 0, *(ord(c) & 31 for c in prefix), *digits):
        top, check = check >> 25, (check & 0x1FFFFFF) << 5 ^ value
        for bit, generator in enumerate(_BECH32_GENERATORS):
            check ^= generator * (top >> bit & 1)
    if not match or check != 1:
        raise ValueError("not an age key")
    return (sum(digit << 5 * place for place, digit in enumerate(reversed(digits[:52]))) >> 4).to_bytes(32)
