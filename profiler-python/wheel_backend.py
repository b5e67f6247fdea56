"""Builds the wheel: the package and libktau.so, with nothing to compile against Python.

`cargo xtask wheel` runs this file, and pip takes it as the build backend.
"""

import base64
import hashlib
import platform
import re
import sys
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
METADATA = """Metadata-Version: 2.4
Name: ktau
Version: {version}
Summary: Merged kernel and user profiling
License-Expression: {license}
Requires-Python: >=3.10
"""
LICENCES = (HERE.parent / "LICENSE-APACHE", HERE.parent / "LICENSE-MIT")
WHEEL = "Wheel-Version: 1.0\nGenerator: ktau\nRoot-Is-Purelib: false\nTag: {tag}\n"


def workspace_field(name: str) -> str:
    manifest = (HERE.parent / "Cargo.toml").read_text()
    return str(re.findall(rf'^{name} = "(.*)"', manifest, re.MULTILINE)[0])


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def write_wheel(directory: Path, library: Path, *notices: Path) -> Path:
    if not library.is_file():
        raise SystemExit(f"{library} is not built: use `cargo xtask wheel`")
    version, tag = workspace_field("version"), f"py3-none-linux_{platform.machine()}"
    info = f"ktau-{version}.dist-info"
    sources = sorted(path for path in (HERE / "ktau").iterdir() if path.is_file())
    files = {f"ktau/{path.name}": path.read_bytes() for path in sources}
    files["ktau/libktau.so"] = library.read_bytes()
    metadata = METADATA.format(version=version, license=workspace_field("license"))
    for licence in (*LICENCES, *notices):
        metadata += f"License-File: {licence.name}\n"
        files[f"{info}/licenses/{licence.name}"] = licence.read_bytes()
    files[f"{info}/METADATA"] = metadata.encode()
    files[f"{info}/WHEEL"] = WHEEL.format(tag=tag).encode()
    record = "".join(record_line(name, content) for name, content in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"ktau-{version}-{tag}.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    return write_wheel(Path(wheel_directory), HERE.parent / "target/release/libktau.so").name


if __name__ == "__main__":
    if len(sys.argv) < 3:
        raise SystemExit(f"usage: {sys.argv[0]} OUTPUT_DIRECTORY LIBRARY [NOTICES...]")
    print(write_wheel(*map(Path, sys.argv[1:])))
