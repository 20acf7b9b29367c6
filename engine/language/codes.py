"""Languages by code and by name. Clients mostly send codes; the Qwen models take names."""

LANGUAGE_NAMES = dict(
    entry.split(":")
    for entry in (
        "ar:Arabic cs:Czech da:Danish de:German el:Greek en:English es:Spanish fa:Persian "
        "fi:Finnish fil:Filipino fr:French hi:Hindi hu:Hungarian id:Indonesian it:Italian "
        "ja:Japanese ko:Korean mk:Macedonian ms:Malay nl:Dutch pl:Polish pt:Portuguese "
        "ro:Romanian ru:Russian sv:Swedish th:Thai tr:Turkish vi:Vietnamese yue:Cantonese "
        "zh:Chinese"
    ).split()
)
"""The languages of Qwen3-ASR, which include those of Qwen3-TTS."""

_CODES = {name.lower(): code for code, name in LANGUAGE_NAMES.items()}


def language_code(language: str) -> str:
    """'en-US', 'en_GB' and 'English' are all 'en'."""
    family = language.lower().replace("-", "_").partition("_")[0]
    return _CODES.get(family, family)
