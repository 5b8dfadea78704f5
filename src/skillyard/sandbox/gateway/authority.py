"""The certificate authority by which the gateway opens TLS to the hosts that have a key."""

import datetime
import os
import ssl
import tempfile
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

from skillyard.skills.hosts import address_in

_DAY = datetime.timedelta(days=1)
_PEM = serialization.Encoding.PEM


class Authority:
    """Vouches for the hosts that have a key, to this runtime's workers alone. Its key is never stored."""

    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN=Skillyard gateway {os.urandom(4).hex()}")
        only_signs = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        certificate = (
            self._draft(self._name, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(only_signs, critical=True)
            .sign(self._key, hashes.SHA256())
        )
        self.pem = certificate.public_bytes(_PEM).decode()
        self.context_for = lru_cache(256)(self._new_context)

    @cached_property
    def _host_key(self) -> ec.EllipticCurvePrivateKey:
        return ec.generate_private_key(ec.SECP256R1())

    def _new_context(self, hosts: frozenset[str]) -> ssl.SSLContext:
        """A server's context, whose certificate is good for each of these names and addresses."""
        names = [
            x509.IPAddress(found) if (found := address_in(host)) else x509.DNSName(host) for host in hosts
        ]
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        certificate = (
            self._draft(x509.Name.from_rfc4514_string("CN=Skillyard gateway"), self._host_key)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(issuer, critical=False)
            .sign(self._key, hashes.SHA256())
        )
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.set_alpn_protocols(["http/1.1"])
        # The ssl module reads a key only from a file, so it gets one that is useless without this password.
        password = os.urandom(32).hex().encode()
        locked = self._host_key.private_bytes(
            _PEM, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(password)
        )
        descriptor, path = tempfile.mkstemp()
        try:
            os.close(descriptor)
            Path(path).write_bytes(certificate.public_bytes(_PEM) + locked)
            context.load_cert_chain(path, password=password)
        finally:
            with suppress(OSError):
                os.unlink(path)
        return context

    def _draft(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        now = datetime.datetime.now(datetime.UTC)
        serial = x509.random_serial_number()
        return x509.CertificateBuilder(
            self._name, subject, key.public_key(), serial, now - _DAY, now + 3650 * _DAY
        ).add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
