"""Builds the wheel and the source package. pip takes this file as the build backend.

The wheel holds the package, its compiled native module and, where there is one, libktau.so.
`cargo xtask wheel` runs this file.
"""

import base64
import hashlib
import io
import platform
import re
import runpy
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
PACKAGE = HERE / "ktau"
# That of the source package, or the checkout. A copy of this folder has none.
WORKSPACE = next(
    (folder for folder in (HERE / "rust", HERE.parent) if (folder / "profiler-client").is_dir()),
    None,
)
BUILT_FOLDERS = {"__pycache__", "node_modules", "target"}
METADATA = """Metadata-Version: 2.4
Name: ktau
Version: {version}
Summary: Merged kernel and user profiling
License-Expression: {license}
Requires-Python: {requires}
"""
WHEEL = "Wheel-Version: 1.0\nGenerator: ktau\nRoot-Is-Purelib: false\nTag: {tag}\n"


def project_field(name: str) -> str:
    project = (HERE / "pyproject.toml").read_text()
    return str(re.findall(rf'^{name} = "(.*)"', project, re.MULTILINE)[0])


def licences() -> list[Path]:
    """A source package has its own, and a checkout has them at its root."""
    return sorted((HERE.parent if HERE.parent == WORKSPACE else HERE).glob("LICENSE-*"))


def metadata(licence_files: list[Path]) -> bytes:
    fields = {name: project_field(name) for name in ("version", "license")}
    text = METADATA.format(**fields, requires=project_field("requires-python"))
    return (text + "".join(f"License-File: {file.name}\n" for file in licence_files)).encode()


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def native_module() -> tuple[str, bytes, str]:
    """Its file's name and content, and the interpreters that it serves, as a wheel's tag."""
    compiler = runpy.run_path(str(PACKAGE / "_compile.py"))
    with tempfile.TemporaryDirectory() as scratch:
        module = Path(scratch, compiler["FILE"])
        try:
            compiler["compile_module"](str(module), "-s")
        except ImportError as error:
            raise SystemExit(error) from None
        own = f"cp{sys.version_info.major}{sys.version_info.minor}"
        tag = "cp310-abi3" if compiler["IS_STABLE"] else f"{own}-{own}t"
        return module.name, module.read_bytes(), tag


def write_wheel(directory: Path, library: Path | None, *notices: Path) -> Path:
    if library is not None and not library.is_file():
        raise SystemExit(f"{library} is not built: use `cargo xtask wheel`")
    module, module_content, interpreters = native_module()
    version, tag = project_field("version"), f"{interpreters}-linux_{platform.machine()}"
    info = f"ktau-{version}.dist-info"
    sources = sorted(path for path in PACKAGE.iterdir() if path.is_file())
    files = {f"ktau/{path.name}": path.read_bytes() for path in sources}
    files[f"ktau/{module}"] = module_content
    if library is not None:
        files["ktau/libktau.so"] = library.read_bytes()
    licence_files = [*licences(), *notices]
    files |= {f"{info}/licenses/{file.name}": file.read_bytes() for file in licence_files}
    files[f"{info}/METADATA"] = metadata(licence_files)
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


def release_library() -> Path | None:
    """None without the crates or without cargo. The package then takes an installed library."""
    if WORKSPACE is None:
        return None
    library = WORKSPACE / "target/release/libktau.so"
    if not library.is_file() and shutil.which("cargo"):
        build = ["cargo", "build", "--release", "--locked", "-p", "ktau", "--target-dir", "target"]
        subprocess.run(build, cwd=WORKSPACE, check=True)
    return library if library.is_file() else None


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    return write_wheel(Path(wheel_directory), release_library()).name


def files_under(root: Path, names: list[str], prefix: str = "") -> dict[str, bytes]:
    paths = (path for name in names for path in (root / name, *sorted((root / name).rglob("*"))))
    return {
        f"{prefix}{path.relative_to(root)}": path.read_bytes()
        for path in paths
        if path.is_file() and not BUILT_FOLDERS.intersection(path.relative_to(root).parts)
    }


def workspace_files(workspace: Path) -> dict[str, bytes]:
    """cargo reads every member of a workspace, whichever it builds."""
    manifest = (workspace / "Cargo.toml").read_text()
    members = re.findall(r'"(.*?)"', re.findall(r"members = \[(.*?)]", manifest, re.DOTALL)[0])
    return files_under(workspace, ["Cargo.toml", "Cargo.lock", "README.md", *members], "rust/")


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name = f"ktau-{project_field('version')}"
    files = files_under(HERE, ["pyproject.toml", "wheel_backend.py", "ktau"])
    files |= workspace_files(WORKSPACE) if WORKSPACE else {}
    files |= {file.name: file.read_bytes() for file in licences()}
    files["PKG-INFO"] = metadata(licences())

    Path(sdist_directory).mkdir(parents=True, exist_ok=True)
    with tarfile.open(Path(sdist_directory, f"{name}.tar.gz"), "w:gz") as archive:
        for path, content in files.items():
            entry = tarfile.TarInfo(f"{name}/{path}")
            entry.size, entry.mode = len(content), 0o644
            entry.mtime = (HERE / "pyproject.toml").stat().st_mtime
            archive.addfile(entry, io.BytesIO(content))
    return f"{name}.tar.gz"


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--source", directory]:
            print(Path(directory, build_sdist(directory)))
        case [directory, library, *notices]:
            print(write_wheel(Path(directory), Path(library), *map(Path, notices)))
        case _:
            raise SystemExit(
                f"usage: {sys.argv[0]} OUTPUT_DIRECTORY LIBRARY [NOTICES...]\n"
                f"       {sys.argv[0]} --source OUTPUT_DIRECTORY"
            )
