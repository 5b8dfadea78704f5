"""Which certificate authorities are trusted, by the gateway and by its workers."""

import os
import shutil
import ssl
import tempfile
import weakref
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from skillyard.skills.config import SkillsConfig
from skillyard.skills.config_variables import with_variables
from skillyard.skills.errors import SkillUnavailableError

if TYPE_CHECKING:
    from skillyard.sandbox.gateway.authority import Authority

BUNDLE_VARIABLES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"),
    *("PIP_CERT", "AWS_CA_BUNDLE", "CARGO_HTTP_CAINFO", "DENO_CERT", "HTTPLIB2_CA_CERTS"),
    *("NPM_CONFIG_CAFILE", "NIX_SSL_CERT_FILE", "CONDA_SSL_VERIFY"),
)
"""Each tells some programs which file holds the authorities."""


class Trust:
    """One for each runtime. Everything is made at its first use."""

    def __init__(self, config: SkillsConfig) -> None:
        self._config = config
        self._folder = ""

    @cached_property
    def authority(self) -> "Authority":
        from skillyard.sandbox.gateway.authority import Authority

        return Authority()

    @cached_property
    def far_side(self) -> ssl.SSLContext:
        """For the gateway's own connections."""
        context = ssl.create_default_context(cadata=self.authorities() or None)
        context.set_alpn_protocols(["http/1.1"])
        return context

    def authorities(self) -> str:
        """The system's and the operator's, as PEM text."""
        return self._added + self._system

    def bundle(self, with_authority: bool) -> str:
        """A file of authorities for workers, or nothing where the system's own file serves."""
        if not (with_authority or self._config.trusted_certificates or os.environ.get("SSL_CERT_FILE")):
            return ""
        if not os.path.isdir(self._folder):  # Also after a cleaner of old temporary files has been there.
            self._folder = os.path.realpath(tempfile.mkdtemp(prefix="skillyard-trust-"))
            self._remove = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        file = Path(self._folder, "with-gateway.pem" if with_authority else "authorities.pem")
        if not file.exists():
            file.write_text((self.authority.pem if with_authority else "") + self.authorities())
        return str(file)

    def close(self) -> None:
        if self._folder:
            self._remove()

    @cached_property
    def _system(self) -> str:
        with suppress(OSError):
            if file := ssl.get_default_verify_paths().cafile:
                return Path(file).read_text("ascii", errors="ignore") + "\n"
        return "".join(map(ssl.DER_cert_to_PEM_cert, ssl.create_default_context().get_ca_certs(True)))

    @cached_property
    def _added(self) -> str:
        if not (text := with_variables(self._config.trusted_certificates)):
            return ""
        if not isinstance(text, str):
            raise SkillUnavailableError(
                f"trusted_certificates needs the variable {text.get('env')}. Set it where Skillyard starts."
            )
        text = text.encode("ascii", errors="ignore").decode()  # Only comments hold other letters.
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=text)
        except (ssl.SSLError, ValueError):
            raise SkillUnavailableError(
                "trusted_certificates in the config must be the text of a PEM file."
            ) from None
        return text + "\n"
