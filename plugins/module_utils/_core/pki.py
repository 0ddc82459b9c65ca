"""Internal: certificates and keys as PEM text, reused while they are valid and reissued when they are not."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any

from . import input as read
from .errors import Failure
from .files import expand_home

with contextlib.suppress(ImportError):
    from cryptography import x509
    from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec, rsa
    from cryptography.x509.oid import ExtendedKeyUsageOID

AUTHORITY_DAYS = 3650
LEAF_DAYS = 730
RENEWAL_DAYS = 365


@dataclass(frozen=True)
class Pair:
    cert: str = ""
    key: str = field(default="", repr=False)


def new_authority(name: str) -> Pair:
    usage = x509.KeyUsage(False, False, False, False, False, True, True, False, False)  # certificates and CRLs
    return _issue(_subject(name), None, AUTHORITY_DAYS, [x509.BasicConstraints(ca=True, path_length=0), usage])


def leaf(kept: Pair, name: str, hosts: Sequence[str], authority: Pair | None) -> Pair:
    """Reuse `kept` or issue a certificate: a server's, or without hosts a client's. No authority means self-signed."""
    with contextlib.suppress(ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        cert = _load(kept.cert)
        cert.verify_directly_issued_by(_load(authority.cert) if authority else cert)
        if (cert.subject, _hosts(cert)) == (_subject(name), set(hosts)) and _is_pair(kept) and not is_due(kept.cert):
            return kept
    purpose = ExtendedKeyUsageOID.SERVER_AUTH if hosts else ExtendedKeyUsageOID.CLIENT_AUTH
    names = [x509.SubjectAlternativeName([x509.DNSName(host) for host in sorted(set(hosts))])] if hosts else []
    extensions = [x509.BasicConstraints(ca=False, path_length=None), x509.ExtendedKeyUsage([purpose]), *names]
    return _issue(_subject(name), authority, LEAF_DAYS, extensions)


def reissued(cert: str, authority: Pair, days: int) -> Pair:
    """Issue a certificate with a new key, and with the names and purposes of another."""
    old, own = _load(cert), (x509.SubjectKeyIdentifier, x509.AuthorityKeyIdentifier)
    return _issue(
        old.subject, authority, days, [each.value for each in old.extensions if not isinstance(each.value, own)]
    )


def is_issued_by(cert: str, authority: str) -> bool:
    with contextlib.suppress(ValueError, TypeError, InvalidSignature, UnsupportedAlgorithm):
        _load(cert).verify_directly_issued_by(_load(authority))
        return True
    return False


def new_signing_key() -> tuple[str, str]:
    """Return a private and a public key for signing tokens. They are RSA, which every verifier knows."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    public = key.public_key().public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    return _pem(key), public.decode()


def is_due(cert: str, days: int = RENEWAL_DAYS) -> bool:
    return _load(cert).not_valid_after_utc < _now() + timedelta(days=days)


def names_in(cert: bytes) -> set[str] | None:
    """Return the host names and common names for which a server could present a certificate. None if it is not one."""
    try:
        loaded = x509.load_pem_x509_certificate(cert)
        common = loaded.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        return _hosts(loaded) | {str(each.value).lower() for each in common}
    except (ValueError, x509.DuplicateExtension, x509.InvalidVersion, x509.UnsupportedGeneralNameType):
        return None


def private_key(what: str, value: object) -> str:
    """Read a PEM private key, given as text or as a file's path."""
    given = read.text(what, value)
    try:
        given = given if "-----BEGIN" in given else expand_home(given).read_text(encoding="utf-8-sig")
        return _pem(_load_key("\n".join(line.strip() for line in given.lstrip("\ufeff").splitlines())))
    except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
        raise Failure(f"{what} is neither a PEM key without a passphrase nor a file of one", "correct it.") from None


def check_serves(what: str, cert: str, key: str, hosts: Sequence[str]) -> None:
    """Check that the user's own certificate, if given, matches its key, has not expired and covers these hosts."""
    if not cert and not key:
        return
    if not cert or not key or not _is_pair(Pair(cert, key)):
        raise Failure(f"{what} and its tls_key are not a pair", "give both, with the server's certificate first.")
    if is_due(cert, 0):
        raise Failure(f"{what} has expired", "renew it.")
    named = _hosts(_load(cert))
    for host in (host for host in hosts if not named & {host, f"*.{host.partition('.')[2]}"}):
        raise Failure(f"{what} is not for {host}", "give a certificate that names it.")


def _issue(subject: x509.Name, authority: Pair | None, days: int, extensions: Sequence[x509.ExtensionType]) -> Pair:
    key = ec.generate_private_key(ec.SECP256R1())
    signer = _load_key(authority.key) if authority else key
    builder = x509.CertificateBuilder(
        issuer_name=_load(authority.cert).subject if authority else subject,
        subject_name=subject,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        # Clusters' clocks may be behind this machine's.
        not_valid_before=_now() - timedelta(days=1),
        not_valid_after=_now() + timedelta(days=days),
    )
    identifiers = (
        x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(signer.public_key()),
    )
    for extension in (*extensions, *identifiers):
        builder = builder.add_extension(extension, isinstance(extension, (x509.BasicConstraints, x509.KeyUsage)))
    return Pair(builder.sign(signer, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode(), _pem(key))


def _hosts(cert: x509.Certificate) -> set[str]:
    found = [each.value for each in cert.extensions if isinstance(each.value, x509.SubjectAlternativeName)]
    return {host.lower() for names in found for host in names.get_values_for_type(x509.DNSName)}


def _is_pair(pair: Pair) -> bool:
    return bool(_load(pair.cert).public_key() == _load_key(pair.key).public_key())


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def _load(cert: str) -> x509.Certificate:
    return x509.load_pem_x509_certificate(cert.encode())


def _load_key(key: str) -> Any:
    return serialization.load_pem_private_key(key.encode(), None)


def _pem(key: Any) -> str:
    encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return str(key.private_bytes(encoding, form, serialization.NoEncryption()).decode())


def _now() -> datetime:
    return datetime.now(timezone.utc)
