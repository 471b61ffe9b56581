"""The production variant as it stood at a git ref."""

import os
import subprocess
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from evalake.datasets import DatasetSpec
from evalake.errors import InputError
from evalake.evaluations.evaluation import Evaluation
from evalake.evaluations.load import read_spec, variant_specs
from evalake.evaluations.source import EvaluationSource
from evalake.parsing.files import read_text
from evalake.targets.spec import VariantSpec
from evalake.targets.variant import Variant, build_variant, restore_variant


def variant_at(evaluation: Evaluation, ref: str, name: str | None, fallback: str) -> Variant:
    """The variant `name`, else the production of that time, else `fallback` or the only one.

    Its prompt, recording and source are read from git. The working tree is not touched.
    """
    folder = evaluation.path.parent
    top = Path(os.fsdecode(_git(folder, ref, "rev-parse", "--show-toplevel").strip())).resolve()
    commit = _git(top, ref, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
    with TemporaryDirectory() as scratch:
        tree = _Tree(top, ref, commit.decode().strip(), Path(scratch))
        [file] = tree.copy([evaluation.path])
        source = EvaluationSource(file, f"{evaluation.source.name} at {ref}", read_text(file))
        spec = read_spec(source)
        written = variant_specs(spec)
        name = name or spec.production or (fallback if len(written) > 1 else next(iter(written)))
        if name not in written:
            raise InputError(f'{source.name} has no variant "{name}" to stand for production.')
        tree.copy([folder / each for each in _files(written[name])])
        if written[name].python:
            tree.copy(tree.python_files(folder))
        with source.placing("variants", name):
            context = replace(evaluation.context, base_dir=file.parent)
            variant = build_variant(name, written[name], context)
            snapshot = variant.snapshot  # reads what it needs while the copy is there
    if snapshot.target != "python":
        return variant
    # Only today's code can be run, and this finds out whether it still is that code.
    return restore_variant(snapshot, evaluation.context, [written[name]])


def _files(spec: VariantSpec) -> list[str]:
    module = (spec.python or "").rpartition(":")[0].strip()
    recording = DatasetSpec.of(spec.recorded).path if spec.recorded else None
    named = [spec.system_file, recording, module if module.endswith(".py") else None]
    return [each for each in named if each and not Path(each).is_absolute()]


class _Tree:
    """Copies files of one commit to the same places under a scratch folder."""

    def __init__(self, top: Path, ref: str, commit: str, scratch: Path) -> None:
        self.top, self.ref, self.commit, self.scratch = top, ref, commit, scratch

    def python_files(self, folder: Path) -> list[Path]:
        listed = _git(folder, self.ref, "ls-tree", "-r", "-z", "--name-only", self.commit)
        return [folder / os.fsdecode(name) for name in listed.split(b"\0") if name.endswith(b".py")]

    def copy(self, paths: list[Path]) -> list[Path]:
        names = [Path(os.path.relpath(path, self.top)) for path in paths]
        for name in names:
            if name.parts[0] == "..":
                raise InputError(f"--base {self.ref}: {name} is outside the git repository.")
        asked = b"".join(os.fsencode(f"{self.commit}:{name.as_posix()}\n") for name in names)
        replies = BytesIO(
            _git(self.top, self.ref, "cat-file", "--batch", "--follow-symlinks", given=asked)
        )
        for name in names:
            header = replies.readline().split()
            if header[1:2] != [b"blob"]:
                raise InputError(f"--base {self.ref}: git has no file {name} at that commit.")
            (self.scratch / name).parent.mkdir(parents=True, exist_ok=True)
            (self.scratch / name).write_bytes(replies.read(int(header[2]) + 1)[:-1])
        return [self.scratch / name for name in names]


def _git(folder: Path, ref: str, *args: str, given: bytes = b"") -> bytes:
    try:
        done = subprocess.run(["git", *args], cwd=folder, input=given, capture_output=True)
    except OSError as error:
        raise InputError(f"--base {ref}: cannot run git: {error.strerror}.") from None
    if done.returncode and "--verify" in args:
        raise InputError(
            f'--base: git knows no commit "{ref}". In a shallow CI checkout, fetch it first.'
        )
    if done.returncode:
        raise InputError(f"--base {ref}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout
