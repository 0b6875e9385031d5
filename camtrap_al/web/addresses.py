"""Validate the options for remote access, which always uses TLS, directly or through a proxy."""

import ssl
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from camtrap_al.domain.errors import UserError

LOOPBACK = "127.0.0.1"
ALL_INTERFACES = "0.0.0.0"
# A constant port keeps the page's settings, since localStorage is scoped to it.
DEFAULT_PORT = 8642
DEFAULT_PROXY_PORT = 8643
HTTPS_PORT = 443


@dataclass(frozen=True)
class ShareConfig:
    """The origin, listen address and TLS files of the server for other computers."""

    origin: str  # as browsers send it in the `Origin` header
    listen_address: tuple[str, int]
    certificate_path: Path | None  # None behind a reverse proxy
    key_path: Path | None


def parse_share_options(
    address: str | None, certificate: Path | None, key: Path | None, listen: str | None
) -> ShareConfig | None:
    """Return the configuration for sharing at `address`, or None if `address` is None.

    Raises `UserError` if the options are inconsistent, or if `listen` is not a loopback address and
    there is no `certificate`.
    """
    if address is None:
        if certificate or key or listen:
            raise UserError("--certificate, --key and --listen go with --share ADDRESS.")
        return None
    origin, port = _parse_origin(address)
    if certificate:
        _require_valid_certificate(certificate, key)
    elif key:
        raise UserError("--key goes with --certificate.")
    default_address = (ALL_INTERFACES, port) if certificate else (LOOPBACK, DEFAULT_PROXY_PORT)
    listen_address = _parse_listen_address(listen) if listen else default_address
    if not certificate and not ip_address(listen_address[0]).is_loopback:
        raise UserError(
            f"Without --certificate, the page listens only on {LOOPBACK}, for a reverse proxy on "
            "this computer. Give a certificate, or leave out --listen."
        )
    return ShareConfig(origin, listen_address, certificate, key)


def _parse_origin(address: str) -> tuple[str, int]:
    """Return the normalised origin and the port of the HTTPS URL `address`."""
    try:
        parts = urlsplit(address)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port or HTTPS_PORT
    except ValueError:
        host = ""
    if not host or parts.scheme != "https" or parts.path.strip("/") or parts.query:
        raise UserError(
            "--share takes the https address that the team will open, with no path, such as "
            "https://lab.example.org:8443."
        )
    host = f"[{host}]" if ":" in host else host
    return f"https://{host}" + (f":{port}" if port != HTTPS_PORT else ""), port


def _parse_listen_address(listen: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{listen}")
        if parts.port:
            return str(ip_address(parts.hostname or "")), parts.port
    except ValueError:
        pass
    raise UserError(f"--listen takes an IP address and a port, such as {LOOPBACK}:8443.")


def _require_valid_certificate(certificate: Path, key: Path | None) -> None:
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password=b"")
    except OSError as error:
        files_text = f"{certificate} and {key}" if key else f"{certificate}, with no --key,"
        raise UserError(
            f"{files_text} cannot be used ({error.strerror or error}). Give a certificate and its "
            "private key as PEM files, with no password."
        ) from None
