"""Removes credentials from URLs and connection strings before text is shown or stored."""

import re

# Each regex keeps its first group and hides the rest. None may backtrack far, because cells and errors can be long.
_URL_USER = r"""(://)[^/\s:?#,;'"<>]*(?::(?:[^/\s'"]*|(?!\d+[/?#,;])[^\s'"@]{0,256}))?(?=@)"""
_URL_PARAMETER = (
    r"(?i)([?&#](?:[\w-]*(?:signature|token|secret|password|credential|auth)"
    r"""|(?:[\w-]*(?:[_-]|api|access|account|secret|private))?(?:key(?:_?id)?|sig))=)[^&\s'"]+"""
)
_SECRET_NAME = (
    r"(?:password|passwd|pwd|passphrase|sharedaccesssignature|(?:[_-]|access|api|auth|client|refresh|session)"
    r"(?:token|secret)|(?:access|account|api|private|secret)[_-]?key)"
)
# The closing mark is optional, since the text may have been cut.
_QUOTED = r"""'(?:\\.|''|[^'\\])++'?|"(?:\\.|""|[^"\\])++"?|\{(?:\}\}|[^}])++\}?"""
_BARE = r"""[^\s'"&;][^\n'";]{0,256}+(?=;)|[^\s'"&;]+"""
_SETTINGS = {
    spaces: (
        # Between semicolons, as in ODBC and ADO.NET, a value may hold spaces.
        rf"""(?i)(; ?[\w-]{{0,40}}{_SECRET_NAME}{spaces}={spaces})[^\s'";={{][^\n'";]*""",
        rf"(?i)({_SECRET_NAME}{spaces}={spaces})(?!=)(?:{_QUOTED}|{_BARE})",
    )
    for spaces in ("", r"\s*")
}
_JSON_MEMBER = rf'(?i)({_SECRET_NAME}"\s*:\s*")(?:\\.|[^"\\])++'
_CONNECTION = r"(?i)\b(?:host|dbname|server)\s*="
# Every match of those holds one of these, and most text is spared compiling and running them.
_SIGNS = ("://", "pass", "pwd", "token", "secret", "key", "sig", "credential", "auth")


def redact(text: str) -> str:
    """Redact the credentials in URLs, connection strings and JSON."""
    if "=" not in text and "://" not in text and '":' not in text:
        return text
    if not any(map(text.casefold().__contains__, _SIGNS)):
        return text
    # With spaces around its sign, `password = x` is a comparison, unless it stands in a connection string.
    settings = _SETTINGS[r"\s*" if re.search(_CONNECTION, text) else ""]
    for secret in (_URL_USER, _URL_PARAMETER, *settings, _JSON_MEMBER):
        text = re.sub(secret, r"\1***", text)
    return text
