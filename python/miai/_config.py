"""Settings, as Python values and as a miai_config."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from . import _native
from ._errors import ConfigError
from ._native import Handle, call, encode, encode_path, library

Path = str | os.PathLike[str]
Value = bool | int | float | Path | Sequence[Path] | None

_PATH_KEYS = ("cache_dir", "plugin_path")


def absolute(path: Path) -> str:
    """Leaves links and `..` alone: a manifest's weights lie beside the link, not beside its target."""
    text = os.fsdecode(path)
    return text if not text or os.path.isabs(text) else os.path.join(os.getcwd(), text)


def _folder(path: Path) -> str:
    text = os.fsdecode(path)
    return text if text.partition("/")[0] == "~" else absolute(text)


def _plugin_path(value: Path | Sequence[Path]) -> str:
    listed = value.split(":") if isinstance(value, str) else [value] if isinstance(value, os.PathLike) else value
    folders = [_folder(path) for path in listed]
    for folder in folders:
        if ":" in folder:
            raise ConfigError(f"plugin_path: the folder {folder!r} has a ':', so only a config file can name it")
    return ":".join(folders)


def _text(key: str, value: object) -> str:
    """The value as `--set KEY=VALUE` would give it."""
    if key == "plugin_path" and isinstance(value, str | os.PathLike | list | tuple):
        return _plugin_path(value)
    if isinstance(value, str | os.PathLike):
        return _folder(value) if key == "cache_dir" else os.fsdecode(value)
    if key == "backend" and isinstance(value, list | tuple):
        return ",".join(value)
    if key not in _PATH_KEYS and isinstance(value, int | float | np.integer | np.floating | np.bool_):
        return str(value).lower()
    raise ConfigError(f"{key} cannot be {value!r}")


class Settings(NamedTuple):
    """Plain values with absolute paths, which mean the same in another process."""

    file: str | bool
    keys: dict[str, str]

    @classmethod
    def gather(cls, file: Path | bool | None, config: Mapping[str, Value] | None, **keywords: Value) -> Self:
        given = [*(config or {}).items(), *keywords.items()]
        keys = {key: _text(key, value) for key, value in given if value is not None}
        return cls(bool(file) if file is None or isinstance(file, bool) else absolute(file), keys)

    def with_backend(self, backend: str) -> Self:
        """The same settings for another backend, on its default device."""
        return self._replace(keys={**self.keys, "backend": _text("backend", backend), "device": ""})

    def new_config(self) -> Handle:
        config: Handle = call(library.miai_config_new, free=library.miai_config_free)
        _native.send_logs(config)
        if self.file is not False:
            call(library.miai_config_read, config, None if self.file is True else encode_path(self.file, "config_file"))
        for key, text in self.keys.items():
            value = (encode_path if key in _PATH_KEYS else encode)(text, key, ConfigError)
            call(library.miai_config_set, config, encode(key, "a config key", ConfigError), value)
        return config
