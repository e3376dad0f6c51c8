"""A URL as it may be stored and shown: with no password, signature or token."""

import hashlib
import re
from urllib.parse import unquote

MASK = "***"
# With one slash too, which is all that pathlib leaves. A single letter is a drive.
URL_START = re.compile(r"(?:[\w+]+::)*(?P<protocol>[a-zA-Z][\w+]+):[/\\]")
_CHAIN = re.compile(r"(::)(?=[\w+]+://)")
_IN_TEXT = re.compile(r"""(?i)\b[a-z][\w+]+://\S*[^\s'"`).,:;>]""")
# In these protocols, what stands before an @ is a container or a repository.
_LOGIN = re.compile(
    r"(?i)^(?!(?:abfss?|wasbs?|az)://[\w-]+@|github:)([\w+]+://)"
    r"([^/?#]*|[^/:@\[]*:(?![0-9]*[/?#])[^@]*)@"  # a password may hold a bare / or #
)
_BARE_LOGIN = re.compile(r"""(?<![^\s'"(])[\w.-]+:[^\s/\\]+@(?=\w)""")  # with no protocol
_PARAMETER = re.compile(r"([?&#])([\w.%\[\]-]+)=([^&#]*)")
_TOKEN = re.compile(
    r"(?i)[^=]*(token|secret|passw|pwd|credential|signature|session|jwt|hmac|authoriz|authent)"
    r"|[^=]*(key|auth|(?<![a-z])(sig|sas|pass))=|code=.{20}"
)
_PASSWORD = re.compile(r"(?i)([?&#][\w.%\[\]-]*(?:passw\w*|pwd|(?<![a-z])pass)=)[^&#]*")
_DIGEST = re.compile(r"#\*{3}[0-9a-f]{16}")
_SIGNATURE = re.compile(r"sig|(x-(amz|goog|oss)-)?signature")
_ACCESS_IDS = ("awsaccesskeyid", "ossaccesskeyid", "googleaccessid")
# The parameters that a signer adds, by the one that shows it. They change with each signing.
_SIGNERS = {
    "x-amz-signature": "x-amz-.*|x-id",
    "x-goog-signature": "x-goog-.*",
    "x-oss-signature": "x-oss-.*",
    **dict.fromkeys(_ACCESS_IDS, "|".join(["x-amz-.*", *_ACCESS_IDS])),
    "key-pair-id": "key-pair-id|policy",
    "sv": "s[vsrptei]|srt|spr|sip|sdd|ses|sk[tesv]|s(ko|kt|ao|uo|c)id|rsc[cdelt]",
}


def is_url(location: str) -> bool:
    """One letter is a drive."""
    return bool(re.match(r"([\w+]+::)*[a-zA-Z][\w+.-]+://", location))


def is_web(location: str) -> bool:
    return location.lower().startswith(("http://", "https://"))


def identity_of(url: str) -> str:
    """The same however often it is signed. A user or a token stays: it may choose the file."""
    url = re.sub(r"^([\w+]+://[^/:@]*):[^/]*@", r"\1@", url)
    return _PASSWORD.sub(rf"\1{MASK}", _unsigned(url))


def stored(location: str) -> str:
    """`public`, and a slow digest of any user or token, which tells such URLs apart."""
    if not is_url(location) or _DIGEST.search(location):
        return location
    shown, identity = public(location), identity_of(location)
    if shown == identity:
        return shown
    digest = hashlib.pbkdf2_hmac("sha256", identity.encode(), shown.encode(), 10_000, 8)
    return f"{shown}#{MASK}{digest.hex()}"


def _unsigned(url: str) -> str:
    names = {name.lower() for _, name, _ in _PARAMETER.findall(url)}
    added = []
    # Alone, a `sig` may be what chooses the file, and is masked like a token.
    if any(map(_SIGNATURE.fullmatch, names)) and not names.isdisjoint(["expires", *_SIGNERS]):
        added = ["sig|signature", *(its for name, its in _SIGNERS.items() if name in names)]
    if any(_TOKEN.match(f"{name}=") for name in names):
        added.append("expires")
    start, mark, rest = url.partition("?")
    query, hash_mark, fragment = rest.partition("#")
    is_added = re.compile(f"(?i)({'|'.join(added)})=").match
    if not (added and mark):
        return url
    kept = "&".join(each for each in query.split("&") if not is_added(each))
    return start + (mark + kept if kept else "") + hash_mark + fragment


def public(location: str) -> str:
    """Less its login and signature, and with its tokens masked. A local path stays as it is."""
    if not is_url(location):
        return location
    location = _DIGEST.sub("", location)
    links = (_unsigned(_LOGIN.sub(r"\1", link)) for link in _CHAIN.split(location))
    return "".join(_PARAMETER.sub(_masked, link) for link in links)


def _masked(parameter: re.Match[str]) -> str:
    mark, name, value = parameter.groups()
    is_secret = _TOKEN.match(f"{name}={value}") or public(unquote(value)) != unquote(value)
    return f"{mark}{name}={MASK if is_secret else value}"


def without_secrets(text: str, location: str = "") -> str:
    """Every URL in a message, made public. A library may also quote pieces of `location`."""
    if is_url(location):
        text = text.replace(location, public(location))
    text = _IN_TEXT.sub(lambda url: public(url[0]), _BARE_LOGIN.sub(f"{MASK}@", text))
    for link in _CHAIN.split(location):
        for piece in re.findall(r"[^:/@]{4,}", login[2] if (login := _LOGIN.match(link)) else ""):
            text = text.replace(piece, MASK).replace(unquote(piece), MASK)
    return text
